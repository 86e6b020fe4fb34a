"""Joins the parts of AOTriton that were built apart."""
