"""The rules as the textbooks give them: Rosenblatt's, gradient descent and SGD."""
