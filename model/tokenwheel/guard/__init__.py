"""The guard: a proxy that rewinds the loops in another server's answers.

That server is called the upstream. `server.py` takes a client's request, and `retries.py` reads the
upstream's stream into an `Answer`, which holds text back until it is known not to begin a loop.
After a loop, `continuation.py` and `penalties.py` build the request for the next attempt.
"""
