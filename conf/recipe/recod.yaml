# @package _global_
# Names the recipe. Its settings are in recipe/<task>/recod.yaml.
