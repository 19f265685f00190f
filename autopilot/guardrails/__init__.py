"""The rules that stand between advice and a change. Each gives a bound or a refusal, and a reason."""
