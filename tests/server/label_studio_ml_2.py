"""A stand-in for version 2 of label-studio-ml, which has no release to install. It treats a model as that does."""

from flask import Flask, request


class LabelStudioMLBase:
    """Made anew for each request, and told only the project's id."""

    def __init__(self, project_id, label_config):
        self.project_id, self.label_config, self.values = project_id, label_config, {}
        self.setup()

    def set(self, key, value):
        self.values[key] = value


def init_app(model_class):
    app = Flask(__name__)

    def model(config_key):
        return model_class(request.json["project"].partition(".")[0], request.json[config_key])

    @app.post("/setup")
    def setup():
        return {"model_version": model("schema").values["model_version"]}

    @app.post("/predict")
    def predict():
        return {"results": model("label_config").predict(request.json["tasks"], **request.json["params"])}

    @app.post("/webhook")
    def webhook():
        event, project = request.json.pop("action"), request.json["project"]
        return {"result": model_class(str(project["id"]), project["label_config"]).fit(event, request.json)}, 201

    return app
