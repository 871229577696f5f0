"""Finds the utterances of uncut recordings, and the text of spans that have none.

Speech and words are found by two extractors and stored like any feature. Cutting is cheap and is
done anew in each plan, so its settings never send a recording through Whisper again.
"""
