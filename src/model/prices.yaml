# Dollars for a million tokens, at the providers' standard list rates.
"anthropic:claude-haiku-4-5": {input: 1, output: 5, cached: 0.1, cache_write: 1.25}
