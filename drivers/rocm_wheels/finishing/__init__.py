"""What happens to a wheel after its build: its version is stamped, and it joins a set."""
