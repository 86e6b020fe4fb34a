"""The start of a page for people. A page holds its own style and script, so it can be mailed or served alone."""

import base64
import hashlib
from pathlib import Path


def page_start(title: str, style: Path, *, script: str = "", generator: str = "") -> str:
    """Returns the page up to its heading. The browser will run no script but `script`, which the caller adds."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    if script:
        script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; connect-src 'self'; script-src 'sha256-{script_hash}'"
    rules = "".join(file.read_text(encoding="utf-8") for file in (Path(__file__).with_name("page.css"), style))
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        *([f'<meta name="generator" content="{generator}">'] if generator else []),
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>{title}</title>\n<style>\n{rules}</style>\n<h1>{title}</h1>",
    ]
    return "\n".join(lines)
