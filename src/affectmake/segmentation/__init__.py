"""Finds the utterances of uncut recordings, and the text of spans that have none.

Speech, words and speakers are found by extractors and stored like features. Cutting is cheap and
is done anew in each plan, so its settings never send a recording through Whisper again.
"""
