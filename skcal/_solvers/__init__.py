"""The numerical fits behind the maps. They know no estimator."""
