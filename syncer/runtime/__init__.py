"""Running work: controllers, queues, retries and leadership. It knows nothing of Kubernetes."""
