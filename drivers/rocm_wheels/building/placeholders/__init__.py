"""Keeps an edit to a Python file from rerunning a build that only copies that file into the wheel.

The build gets a placeholder with fixed content in place of each such file. The real files are put into the wheel
afterwards.
"""
