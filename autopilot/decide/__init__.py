"""The one decision path: advice, the sizes in force and the facts give a hold or a change."""
