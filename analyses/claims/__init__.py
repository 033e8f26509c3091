"""The State step: a bound requirement becomes an argument, as data. Nothing here searches, words or draws a result."""
