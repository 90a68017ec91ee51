"""What the API and the workers share: settings, job records, storage and the queue."""
