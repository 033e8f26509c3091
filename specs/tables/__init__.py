"""The one table reader: files, frames and arrays as named columns."""
