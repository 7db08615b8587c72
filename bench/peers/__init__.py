"""Measures Lockstep beside other servers, on the same weights, threads and prompts."""
