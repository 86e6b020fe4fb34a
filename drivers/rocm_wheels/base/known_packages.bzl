"""The settings of the packages that build by name. Starlark and known_packages.py both read this table, so it holds only literals."""

# The keys are normalised names. Each package has a folder, third_party/packages/NAME, for its patches and its lock.
# After a change to a version or to the requirements, run `tools/test lock-packages`.
#
# version, sha256: the source distribution that the settings are for.
# needs_torch: whether it is an extension of torch. The user chooses the torch, so the lock leaves it out.
# build_requires: what its build needs and does not declare. One replaces a declared requirement of the same name.
# import_requires: what it imports and does not declare. These are locked, and added to the wheel's metadata.
# unused_requires: the names of declared requirements that are not locked. The wheel's metadata keeps them.
# patches: files in its folder, in the order in which they are applied.
# attributes: further arguments of rocm_wheel.
KNOWN_PACKAGES = {
    "causal-conv1d": {
        "attributes": {
            "env": {
                # Otherwise setup.py tries to download a wheel.
                "CAUSAL_CONV1D_FORCE_BUILD": "TRUE",
                "HIP_ARCHITECTURES": "$(GFX_COMMAS)",
            },
            "gpu_libraries": ["causal_conv1d_cuda.*.so"],
            "layers": ["math"],
        },
        "needs_torch": True,
        "sha256": "3202758494eaa7b597ce1c282dfa188889506bfcb92cad3c407d26736bfcd32b",
        "version": "1.7.0",
    },
    "cupy": {
        "attributes": {
            "env": {"CUPY_INSTALL_USE_HIP": "1"},
            # Its other kernels are compiled at run time.
            "gpu_libraries": [
                "cupy/cuda/cub.*.so",
                "cupy/cuda/thrust.*.so",
                "cupy/random/_generator_api.*.so",
            ],
            "layers": ["hipblas", "hipcub", "hipfft", "hiprand", "hipsparse", "rccl", "rocthrust"],
        },
        "patches": ["optional-roctracer.patch"],
        "sha256": "cfed725e612178cfbdbf62f4a3a598b60edecbbca718c0d4580c21a16ae4a62c",
        # Only a build for CUDA requires it.
        "unused_requires": ["cuda-pathfinder"],
        "version": "14.2.0",
    },
    "flash-attn": {
        "attributes": {
            "env": {
                "BUILD_TARGET": "rocm",
                # Otherwise setup.py tries to download a wheel.
                "FLASH_ATTENTION_FORCE_BUILD": "TRUE",
            },
            "gpu_libraries": ["flash_attn_2_cuda.*.so"],
            "layers": ["math"],
            # Its kernels are composable_kernel's, and setup.py allows only these.
            "supported_gpus": ["gfx90a", "gfx942", "gfx950"],
        },
        # It has no pyproject.toml, and names these in `setup_requires`.
        "build_requires": ["ninja", "packaging", "psutil"],
        "needs_torch": True,
        "patches": ["no-early-inlining.patch"],
        "sha256": "d0f9f0b08a986cdeadbffcf5ec8b3a8f514366c68ad1853d3ab061bc83cc340b",
        "version": "2.8.3.post2",
    },
    "lightgbm": {
        "attributes": {
            "config_settings": {"cmake.define.USE_ROCM": "ON"},
            "gpu_libraries": ["lightgbm/lib/lib_lightgbm.so"],
            "layers": ["rccl"],
        },
        "sha256": "f8e20f682c9aabd000bcf4a7ed8aa6f473c1adfecccae34ec24e823d156f4af0",
        "version": "4.7.0",
    },
    "llama-cpp-python": {
        "attributes": {
            # When SOURCE_DATE_EPOCH is set, ggml turns off the CPU's vector instructions. These are its usual ones.
            "config_settings": {
                "cmake.define.GGML_AVX": "ON",
                "cmake.define.GGML_AVX2": "ON",
                "cmake.define.GGML_BMI2": "ON",
                "cmake.define.GGML_F16C": "ON",
                "cmake.define.GGML_FMA": "ON",
                "cmake.define.GGML_HIP": "ON",
                "cmake.define.GGML_NATIVE": "OFF",
                "cmake.define.GGML_SSE42": "ON",
            },
            "gpu_libraries": ["*/libggml-hip.so*"],
            "layers": ["hipblas"],
        },
        "sha256": "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
        "version": "0.3.38",
    },
    "mamba-ssm": {
        "attributes": {
            "env": {
                "HIP_ARCHITECTURES": "$(GFX_COMMAS)",
                # Otherwise setup.py tries to download a wheel.
                "MAMBA_FORCE_BUILD": "TRUE",
            },
            "gpu_libraries": ["selective_scan_cuda.*.so"],
            # `mamba_ssm` itself imports only with Triton 3.5 or later, which does not go with every torch.
            "imports": ["torch", "selective_scan_cuda"],
            "layers": ["math"],
        },
        "needs_torch": True,
        "patches": ["wavefront-size.patch"],
        "sha256": "104cc47e9101e5401a675fa2b784f2952b9b037f3b1dd83b5ac544394e95d028",
        # Neither the build nor the compiled module uses these, and quack-kernels is only for CUDA.
        "unused_requires": ["apache-tvm-ffi", "quack-kernels", "tilelang", "transformers", "triton"],
        "version": "2.3.2.post1",
    },
    "torch-scatter": {
        "attributes": {
            # Otherwise setup.py looks for a GPU, and then builds for the CPU alone.
            "env": {"FORCE_CUDA": "1"},
            "gpu_libraries": ["torch_scatter/_scatter_cuda.so", "torch_scatter/_segment_*_cuda.so"],
            "layers": ["math"],
        },
        "import_requires": ["torch"],
        "needs_torch": True,
        "patches": ["half-shuffles.patch"],
        "sha256": "69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47",
        "version": "2.1.2",
    },
}
