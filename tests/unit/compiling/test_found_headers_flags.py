"""Which -D flags a precompiled lead can do without."""

import random

from rocm_wheels.compiling.launcher.found_headers import _without_unused_macros


def test_a_macro_is_left_out_only_if_no_header_and_no_other_flag_has_its_name():
    chance = random.Random(1)

    def word():
        return "".join(chance.choices(["GGML_", "GGML_CUDA", "A", "_", "é"], k=chance.randint(1, 3)))

    for _ in range(300):
        flags = [f"-D{word()}{chance.choice(['', '=2', f'={word()}'])}" for _ in range(3)]
        texts = [chance.choice([" ", "(", "\n"]).join(word() for _ in range(2)) for _ in range(2)]
        everything = "\0".join([*texts, *flags])

        kept, directives = _without_unused_macros(flags, [text.encode() for text in texts])

        assert kept == [flag for flag in flags if everything.count(flag[2:].partition("=")[0]) > 1]
        assert directives.count("#define ") == len(flags) - len(kept)
