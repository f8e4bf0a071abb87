# Start each step as soon as it is due.
history.transferProcessorMaxPollRPS: [{value: 1000}]
# A resource's workflow id is its lock, and the next holder may follow at once.
history.workflowIdReuseMinimalInterval: [{value: 0s}]
