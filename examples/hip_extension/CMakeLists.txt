cmake_minimum_required(VERSION 3.21)
project(hip_extension LANGUAGES CXX HIP)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

python_add_library(_native MODULE WITH_SOABI
  src/devices.hip
  src/module.cpp
  src/prefix_sum.hip
  src/relu.hip
  src/sigmoid.hip
  src/square.hip)
target_compile_features(_native PRIVATE cxx_std_17)
install(TARGETS _native DESTINATION hip_extension)
