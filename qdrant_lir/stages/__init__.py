"""First stages. Each says what it stores for a passage and what it asks for a query."""
