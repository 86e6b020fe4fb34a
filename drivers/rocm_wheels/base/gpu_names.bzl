"""Reads GPU names as people type them, or paste them from rocminfo, amd-smi, lspci or a product page.

Starlark loads this file and gpu_lists.py runs it as Python, so it uses only what both languages have.
"""

_MAX_WORDS_IN_A_NAME = 8

# Words that are ignored, since they do not identify a GPU. lspci calls both gfx942 and gfx950 "Aqua Vanjaram".
_FILLER = "accelerator ai amd apu aqua dual gpu graphics hf instinct mxgpu oam pro processor radeon slot vanjaram vf".split(" ")
_NOISE = ["(TM)", "(tm)", "(R)", "™", "®", "amdgcn-amd-amdhsa--"]

# Text that comes before a GPU's name in the output of lspci, rocminfo and amd-smi, or in a CPU's name. Each key is how
# that text ends, and its value lists how it may start.
_LEAD_INS = {
    "[AMD/ATI]": tuple("0 1 2 3 4 5 6 7 8 9 a b c d e f vga".split(" ")),
    "Name:": ("marketing",),
    "NAME:": ("market",),
    " w/ ": ("ryzen",),
    " with ": ("ryzen",),
}

def _replace_each(text, marks, replacement):
    for mark in marks:
        text = text.replace(mark, replacement)
    return text

def _words(text):
    return [word for word in text.split(" ") if word]

def lookup_key(name):
    """Returns the same text for all spellings of a name."""
    words = _words(_replace_each(name.lower(), ["-", "_", "+"], " "))
    is_memory = lambda word: word.endswith("gb") and word[:-2].isdigit()
    return "".join([word for word in words if word not in _FILLER and not is_memory(word)]).removeprefix("rx")

def _without_lead_in(item):
    """Strips a tool's text around a GPU's name. An unknown start is kept, since it could name further GPUs."""
    for lead_in, starts in _LEAD_INS.items():
        before, found, after = item.partition(lead_in)
        if found and before.strip().lower().removeprefix("amd ").startswith(starts):
            item = after
    name, _, revision = item.partition("(rev ")
    return name + revision.partition(")")[2]

def _without_variants(item, chips):
    """Keeps the chip's name from an lspci line, and drops the list in brackets of the products that use the chip."""
    words = _words(item.replace("/", " "))
    names = [" ".join(words[:count]) for count in (2, 1) if lookup_key(" ".join(words[:count])) in chips]
    return names[0] + " " + item.rpartition("]")[2] if names and "]" in item else item

def split_names(text, known, chips):
    """Splits a list of GPUs.

    Args:
      text: the list.
      known: holds the lookup key of each name.
      chips: holds those of the chips' code names.

    Returns:
      The items, with their features. An unknown name is among them.
    """
    text = _replace_each(text, ["\t", " ", "\"", "'"] + _NOISE, " ").replace("Devices, Inc.", "")
    items = []
    for part in _replace_each(text, [";", "|", "\n", "\r"], ",").split(","):
        part = _without_variants(_without_lead_in(part), chips)
        for names in _replace_each(part, ["[", "]"], " ").split("/"):
            items += _split_at_spaces(_words(names), known)
    return items

def _split_at_spaces(words, known):
    """A space separates items too, except inside a product's name."""
    items = []
    end = 0
    for start in range(len(words)):
        if start >= end:
            ends = range(min(len(words), start + _MAX_WORDS_IN_A_NAME), start, -1)
            fitting = [end for end in ends if _is_one_name(words[start:end], known)]

            # For an unknown product, keep all the remaining words, so that the error shows its whole name.
            end = fitting[0] if fitting else start + 1 if words[start].lower().startswith("gfx") else len(words)
            items.append(" ".join(words[start:end]))
    return items

def _is_one_name(words, known):
    has_features_inside = any([":" in word for word in words[:-1]])
    return not has_features_inside and lookup_key(" ".join(words).partition(":")[0]) in known

def likely_meant(name, names):
    """Narrows the names that may be suggested for an unknown one.

    Args:
      name: what the user typed.
      names: all known names.

    Returns:
      Nothing for a product, since one with a similar name often has another architecture.
    """
    typed = name.lower()
    if not typed.startswith("gfx"):
        return [it for it in names if it == "gfx" + typed]
    letters = lambda text: sorted([text[at] for at in range(len(text))])
    targets = [it for it in names if it.startswith("gfx")]
    return [it for it in targets if letters(it.lower()) == letters(typed)] or targets
