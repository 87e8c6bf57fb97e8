"""The top k from verdicts on pairs."""
