# Dollars for a million tokens at standard list rates, December 2026. The figures are from LiteLLM's price table.
anthropic:claude-fable-5-2: {input: 8, output: 40, cached: 0.2, cache_write: 10}
anthropic:claude-fable-5-1: {input: 10, output: 50, cached: 0.25, cache_write: 12.5}
anthropic:claude-fable-5: {input: 10, output: 50, cached: 1, cache_write: 12.5}
anthropic:claude-opus-5-5: {input: 4, output: 20, cached: 0.2, cache_write: 5}
anthropic:claude-opus-5: {input: 5, output: 25, cached: 0.5, cache_write: 6.25}
anthropic:claude-opus-4-8: {input: 5, output: 25, cached: 0.5, cache_write: 6.25}
anthropic:claude-opus-4-7: {input: 5, output: 25, cached: 0.5, cache_write: 6.25}
anthropic:claude-opus-4-6: {input: 5, output: 25, cached: 0.5, cache_write: 6.25}
anthropic:claude-opus-4-5: {input: 5, output: 25, cached: 0.5, cache_write: 6.25}
anthropic:claude-sonnet-5-5: {input: 2, output: 10, cached: 0.1, cache_write: 2.5}
anthropic:claude-sonnet-5: {input: 2, output: 10, cached: 0.2, cache_write: 2.5}
anthropic:claude-sonnet-4-6: {input: 3, output: 15, cached: 0.3, cache_write: 3.75}
anthropic:claude-sonnet-4-5: {input: 3, output: 15, cached: 0.3, cache_write: 3.75}
anthropic:claude-haiku-4-5: {input: 1, output: 5, cached: 0.1, cache_write: 1.25}
openai:gpt-6.2-astra: {input: 8, output: 40, cached: 0.4, cache_write: 10}
openai:gpt-6.2-sol: {input: 2, output: 10, cached: 0.1, cache_write: 2.5}
openai:gpt-6.1-sol: {input: 2, output: 10, cached: 0.1, cache_write: 2.5}
openai:gpt-6.1-terra: {input: 1, output: 5, cached: 0.05, cache_write: 1.25}
openai:gpt-6-astra: {input: 10, output: 50, cached: 1, cache_write: 12.5}
openai:gpt-6-sol: {input: 2, output: 10, cached: 0.2, cache_write: 2.5}
openai:gpt-6-luna: {input: 0.1, output: 0.5, cached: 0.01, cache_write: 0.125}
openai:gpt-5.6: {input: 5, output: 30, cached: 0.5, cache_write: 6.25}
openai:gpt-5.6-sol: {input: 5, output: 30, cached: 0.5, cache_write: 6.25}
openai:gpt-5.6-terra: {input: 2, output: 12, cached: 0.2, cache_write: 2.5}
openai:gpt-5.6-luna: {input: 0.2, output: 1.2, cached: 0.02, cache_write: 0.25}
openai:gpt-5.5: {input: 5, output: 30, cached: 0.5}
openai:gpt-5.4: {input: 2.5, output: 15, cached: 0.25}
openai:gpt-5.4-mini: {input: 0.75, output: 4.5, cached: 0.075}
openai:gpt-5.4-nano: {input: 0.2, output: 1.25, cached: 0.02}
openai:gpt-5.2: {input: 1.75, output: 14, cached: 0.175}
openai:gpt-5.1: {input: 1.25, output: 10, cached: 0.125}
openai:gpt-5: {input: 1.25, output: 10, cached: 0.125}
openai:gpt-5-mini: {input: 0.25, output: 2, cached: 0.025}
openai:gpt-4.1: {input: 2, output: 8, cached: 0.5}
openai:gpt-4.1-mini: {input: 0.4, output: 1.6, cached: 0.1}
openai:gpt-4o: {input: 2.5, output: 10, cached: 1.25}
openai:gpt-4o-mini: {input: 0.15, output: 0.6, cached: 0.075}
gemini:gemini-flash-latest: {input: 0.75, output: 3.75, cached: 0.075}
gemini:gemini-flash-lite-latest: {input: 0.3, output: 2.5, cached: 0.03}
gemini:gemini-pro-latest: {input: 2, output: 12, cached: 0.2}
gemini:gemini-3.8-flash: {input: 0.75, output: 3.75, cached: 0.075}
gemini:gemini-3.5-flash: {input: 1.5, output: 9, cached: 0.15}
gemini:gemini-3.5-flash-lite: {input: 0.3, output: 2.5, cached: 0.03}
gemini:gemini-3.1-pro-preview: {input: 2, output: 12, cached: 0.2}
deepseek:deepseek-flash: {input: 0.3, output: 1.2, cached: 0.006}
deepseek:deepseek-v4-flash: {input: 0.3, output: 1.2, cached: 0.006}
deepseek:deepseek-v4-pro: {input: 1.32, output: 3.96, cached: 0.044}
moonshot:kimi-k3.1-pro: {input: 2, output: 10, cached: 0.2, cache_write: 2}
moonshot:kimi-k3: {input: 3, output: 15, cached: 0.3, cache_write: 3}
moonshot:kimi-k2.7-code: {input: 0.95, output: 4, cached: 0.19}
moonshot:kimi-k2.6: {input: 0.95, output: 4, cached: 0.16}
dashscope:qwen-plus: {input: 0.4, output: 1.2}
dashscope:qwen4-max: {input: 1.5, output: 4.5, cached: 0.075, cache_write: 1.875}
dashscope:qwen3.8-max: {input: 2, output: 6, cached: 0.25}
dashscope:qwen3.8-flash: {input: 0.15, output: 0.47, cached: 0.016, cache_write: 0.2}
groq:openai/gpt-oss-120b: {input: 0.33, output: 0.71, cached: 0.165}
groq:openai/gpt-oss-20b: {input: 0.17, output: 0.36, cached: 0.09}
mistral:mistral-large-latest: {input: 0.7, output: 2.1, cached: 0.07}
mistral:mistral-medium-latest: {input: 1.5, output: 7.5, cached: 0.15}
mistral:mistral-small-latest: {input: 0.15, output: 0.6, cached: 0.015}
xai:grok-4.7: {input: 2, output: 6, cached: 0.5}
xai:grok-4.6: {input: 2, output: 6, cached: 0.5}
xai:grok-4.5: {input: 2, output: 6, cached: 0.3}
xai:grok-4.3: {input: 1.25, output: 2.5, cached: 0.2}
