"""From usage to advice on requests. Nothing here sees the sizes in force."""
