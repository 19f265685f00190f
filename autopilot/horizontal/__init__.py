"""From load to advice on replicas, and a model of the HPA to try it on."""
