"""What a traced function receives in place of its arrays and numbers."""
