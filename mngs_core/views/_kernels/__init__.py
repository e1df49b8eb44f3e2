"""Compiled building blocks of the classic views."""
