import asyncio

# Before a synchronous test, looptime asks for the current event loop. Unless one has been set, even to None,
# asyncio makes a loop that nobody closes, and its ResourceWarning fails some later test.
asyncio.set_event_loop(None)
