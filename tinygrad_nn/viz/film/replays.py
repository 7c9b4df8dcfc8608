class Replays:
    def __init__(self, *a):
        pass

    def shoot(self):
        return {}

    def page(self):
        return {"replays": 0}
