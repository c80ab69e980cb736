"""Importing exports of conversations."""
