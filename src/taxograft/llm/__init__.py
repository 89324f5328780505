"""Ask the user's own LLM where terms belong, and measure how far to trust its answers."""
