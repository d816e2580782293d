"""The part of `watch` that runs inside the client. It observes, and changes nothing that is sent or received.

It needs only the standard library of Python 3.8, and imports nothing else of servedebug.
"""
