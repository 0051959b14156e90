"""Labelled pairs of surveys, made from nothing or planted in real ones."""
