"""Audits finished wheels: their GPU code, whether their libraries load, and their packaging."""
