"""The API of a CopilotKit runtime."""
