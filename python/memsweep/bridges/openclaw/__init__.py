"""OpenClaw, with its own memory or with a plugin's.

A history is not replayed through the agent, which would put words of its own in the assistant's
mouth. `host.mjs` hands each session to the hook that would have stored it, and the real agent
answers the questions.
"""
