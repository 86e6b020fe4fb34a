"""What happens to a wheel after its build: it is made portable, stamped and described, and it joins a set."""
