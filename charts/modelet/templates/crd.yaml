# Generated from modelet.spec by `python -m modelet_operator.crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferenceservices.serving.modelet.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: serving.modelet.dev
  scope: Namespaced
  names:
    kind: InferenceService
    plural: inferenceservices
    singular: inferenceservice
    shortNames:
    - msvc
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Available
      type: string
      jsonPath: .status.conditions[?(@.type=="Available")].status
    - name: Replicas
      type: integer
      jsonPath: .status.readyReplicas
    - name: URL
      type: string
      jsonPath: .status.url
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Up-to-date
      type: string
      jsonPath: .status.conditions[?(@.type=="UpToDate")].status
      priority: 1
    - name: Serving
      type: string
      jsonPath: .status.servingRevision
      priority: 1
    - name: Wanted
      type: string
      jsonPath: .status.wantedRevision
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    schema:
      openAPIV3Schema:
        description: One or more models, served by a number of replicas behind one Service.
        type: object
        properties:
          apiVersion:
            description: serving.modelet.dev/v1.
            type: string
            enum:
            - serving.modelet.dev/v1
          kind:
            description: InferenceService.
            type: string
            enum:
            - InferenceService
          metadata:
            type: object
          spec:
            description: What is served, where, and by how many replicas.
            type: object
            properties:
              model:
                description: The model to serve, and how callers address it. Or use models.
                type: object
                properties:
                  name:
                    description: 'The model''s name in URLs. Default: metadata.name.'
                    type: string
                    maxLength: 512
                    minLength: 1
                    x-kubernetes-validations:
                    - message: must not hold '/' or ':', as it is part of URLs
                      rule: '!self.matches(''[/:]'')'
                  uri:
                    description: 'A model''s file or folder, a folder of its numbered versions, a folder
                      of such models, or a tar or zip archive of one of those: s3://BUCKET/PATH, gs://BUCKET/PATH,
                      az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION], oci://REGISTRY/NAME[:TAG], pvc://CLAIM/PATH,
                      configmap://NAME/KEY, http(s)://HOST/PATH, or file:///PATH in the pod. Off the cluster,
                      also a path relative to this file.'
                    type: string
                    maxLength: 4096
                    minLength: 1
                    x-kubernetes-validations:
                    - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION],
                        oci://REGISTRY/NAME[:TAG], pvc://CLAIM/PATH, configmap://NAME/KEY, http(s)://HOST/PATH
                        or file:///PATH; a plain path works only with `modelet serve`
                      rule: 'self.matches(''^(s3://[-._a-zA-Z0-9]+(/.*)?|gs://[-._a-z0-9]+(/.*)?|az://[-a-z0-9$]+(/.*)?|hf://[-._a-zA-Z0-9]+/[-._a-zA-Z0-9]+(:[^:
                        ]+)?|oci://[-.a-zA-Z0-9]+(:[0-9]+)?(/[-._a-z0-9]+)+(:[-._a-zA-Z0-9]+)?(@sha256:[0-9a-f]+)?|pvc://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/.*)?|configmap://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/[-._a-zA-Z0-9]*)?|file:///.+|https?://[^/?#].*)$'')'
                    - message: must not hold a '..' segment
                      rule: '!self.matches(''/[.][.](/|$)'')'
                  file:
                    description: Which file to load, where uri names a folder that holds several. With
                      model.safetensors, the graph is built from those weights even beside an ONNX file.
                    type: string
                    maxLength: 512
                    minLength: 1
                    x-kubernetes-validations:
                    - message: must be a path inside the model's folder, with no leading '/' and no '..'
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                  format:
                    description: 'In a cluster, SavedModel, Keras and GraphDef pick the TensorFlow image,
                      and ScikitLearn, XGBoost, LightGBM, CatBoost and MLflow the tabular one. Both run
                      the other formats too, on the CPU only. Default: Python with entrypoint, or else
                      what the URI holds, if the image can run it.'
                    type: string
                    enum:
                    - ONNX
                    - SavedModel
                    - ScikitLearn
                    - XGBoost
                    - LightGBM
                    - CatBoost
                    - MLflow
                    - Transformers
                    - Keras
                    - GraphDef
                    - Deeplearning4j
                    - SameDiff
                    - BigDL
                    - Python
                  entrypoint:
                    description: The subclass of modelet.Model that is the model, as MODULE:NAME, such
                      as model:Detector for a class in model.py. uri names its folder.
                    type: string
                    maxLength: 512
                    pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                  allowPickle:
                    description: Load a joblib or pickle file. That runs the code in it, so set this only
                      if you trust everyone who can write to uri.
                    type: boolean
                  missingValue:
                    description: 'The number that an XGBoost model was trained to take for a missing value:
                      its `missing`, which its file does not record. Default: only null and NaN.'
                    type: number
                  normalizer:
                    description: Needed for a Deeplearning4j zip with normalizer.bin. Apply if callers
                      send raw values, and Ignore if they normalise them themselves.
                    type: string
                    enum:
                    - Apply
                    - Ignore
                  versions:
                    description: 'Which to serve, where uri names a folder of numbered versions. Default:
                      the newest that loads.'
                    type: object
                    properties:
                      latest:
                        description: 'Serve this many of the newest versions that load. Default: 1.'
                        type: integer
                        minimum: 1
                      all:
                        description: Serve every version that loads.
                        type: boolean
                      specific:
                        description: Serve these versions, each of which must load.
                        type: array
                        items:
                          type: integer
                          format: int64
                          minimum: 0
                        minItems: 1
                      labels:
                        description: Names that callers may use for versions. A labelled version stays
                          loaded.
                        type: object
                        additionalProperties:
                          type: integer
                          format: int64
                          minimum: 0
                        maxProperties: 256
                        x-kubernetes-validations:
                        - message: a label must not be empty, or hold '/' or ':', as it is part of URLs
                          rule: self.all(k, k.matches('^[^/:]+$'))
                      pollSeconds:
                        description: 'Look for new versions this often. Default: only when a replica starts.'
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                    x-kubernetes-validations:
                    - message: set at most one of latest, all and specific
                      rule: '[has(self.latest), has(self.all) && self.all, has(self.specific)].filter(set,
                        set).size() <= 1'
                  digest:
                    description: Refuse any other bytes. For one file, 'sha256:' and what sha256sum prints.
                    type: string
                    maxLength: 128
                    x-kubernetes-validations:
                    - message: must be 'sha256:' and 64 lower-case hexadecimal digits
                      rule: self.matches('^sha256:[0-9a-f]{64}$')
                  orderedInputNodes:
                    description: 'The nodes that positional inputs feed, inner ones included. Default:
                      the graph''s inputs, in its order.'
                    type: array
                    items:
                      type: string
                      maxLength: 512
                      minLength: 1
                    minItems: 1
                  orderedOutputNodes:
                    description: 'The nodes that positional outputs come from, inner ones included. Default:
                      the graph''s outputs, in its order.'
                    type: array
                    items:
                      type: string
                      maxLength: 512
                      minLength: 1
                    minItems: 1
                  signatures:
                    description: Named ways to call the model. Unless declared here, serving_default is
                      derived from the ordered nodes.
                    type: array
                    items:
                      description: A named way to call the model.
                      type: object
                      properties:
                        name:
                          description: What a request gives as signature_name.
                          type: string
                          maxLength: 512
                          minLength: 1
                        method:
                          description: Predict (default) takes any outputs. Classify takes the outputs
                            'scores' and/or 'classes'. Regress takes the one output 'outputs'.
                          type: string
                          enum:
                          - Predict
                          - Classify
                          - Regress
                        inputs:
                          description: 'Default: the ordered input nodes, under their own names.'
                          type: array
                          items:
                            description: One input of a signature.
                            type: object
                            properties:
                              name:
                                description: The name in requests and replies.
                                type: string
                                maxLength: 512
                                minLength: 1
                              node:
                                description: 'The tensor in the model''s graph, inner ones included. Default:
                                  name.'
                                type: string
                                maxLength: 512
                                minLength: 1
                              features:
                                description: 'For :classify and :regress, the features of an example that
                                  are joined, in this order, to make one row. Default: one feature, named
                                  like the input.'
                                type: array
                                items:
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                minItems: 1
                              default:
                                description: The value when a request leaves this input out. Where the
                                  node has rows, this is one row and is repeated for each.
                                x-kubernetes-preserve-unknown-fields: true
                              nullAs:
                                description: What JSON null means in this input, such as "NaN", 0 or "".
                                  Without it, null is refused.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - name
                          minItems: 1
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        outputs:
                          description: 'Default: the ordered output nodes, under their own names. For
                            Classify and Regress, the one among them that holds the scores or the value.'
                          type: array
                          items:
                            description: A name that callers use for one of the model's nodes.
                            type: object
                            properties:
                              name:
                                description: The name in requests and replies.
                                type: string
                                maxLength: 512
                                minLength: 1
                              node:
                                description: 'The tensor in the model''s graph, inner ones included. Default:
                                  name.'
                                type: string
                                maxLength: 512
                                minLength: 1
                            required:
                            - name
                          minItems: 1
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        classLabels:
                          description: 'One label for each column of ''scores''. Default: the model''s
                            own labels.'
                          type: array
                          items:
                            type: string
                          minItems: 1
                        classLabelsFile:
                          description: A UTF-8 text file in the model's folder, with one class label a
                            line.
                          type: string
                          maxLength: 512
                          minLength: 1
                          x-kubernetes-validations:
                          - message: must be a path inside the model's folder, with no leading '/' and
                              no '..'
                            rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                      required:
                      - name
                      x-kubernetes-validations:
                      - message: set classLabels or classLabelsFile, not both
                        rule: '!(has(self.classLabels) && has(self.classLabelsFile))'
                      - message: class labels have no effect unless method is Classify
                        rule: '!(has(self.classLabels) || has(self.classLabelsFile)) || (has(self.method)
                          && self.method == ''Classify'')'
                    maxItems: 64
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  adapter:
                    description: Lets callers send texts, pictures or objects of their own to /v1/serving
                      and :classify. The tensor routes stay open.
                    type: object
                    properties:
                      input:
                        description: 'What callers send. Default: tensors, by position.'
                        type: object
                        properties:
                          text:
                            description: Takes a text, or a pair of texts.
                            type: object
                            properties:
                              maxTokens:
                                description: 'The longest text, special tokens included. Default: what
                                  the model''s folder states, as far as the model''s shape and positions
                                  allow.'
                                type: integer
                                maximum: 1048576
                                minimum: 1
                              truncate:
                                description: 'Cut a longer text short. Default: false, which refuses it.'
                                type: boolean
                              tokenizerFile:
                                description: 'A Hugging Face tokenizer in the model''s folder. Default:
                                  tokenizer.json.'
                                type: string
                                maxLength: 512
                                minLength: 1
                                x-kubernetes-validations:
                                - message: must be a path inside the model's folder, with no leading '/'
                                    and no '..'
                                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                              prompt:
                                description: 'The name of one of the model''s own prompts, such as query,
                                  to put before each text. Default: the one that its folder names as the
                                  default, if any.'
                                type: string
                                maxLength: 256
                                minLength: 1
                              promptText:
                                description: What to put before each text, in place of a prompt of the
                                  model's. An empty one turns the model's default prompt off.
                                type: string
                                maxLength: 4096
                            x-kubernetes-validations:
                            - message: set prompt or promptText, not both
                              rule: '!(has(self.prompt) && has(self.promptText))'
                          image:
                            description: Takes a JPEG, PNG or WebP picture. What is not set here comes
                              from the model's shape or from its image processor's file.
                            type: object
                            properties:
                              size:
                                description: What the model is given.
                                type: object
                                properties:
                                  height:
                                    description: In pixels.
                                    type: integer
                                    maximum: 8192
                                    minimum: 1
                                  width:
                                    description: In pixels.
                                    type: integer
                                    maximum: 8192
                                    minimum: 1
                                required:
                                - height
                                - width
                              resize:
                                description: Stretch ignores the proportions. CenterCrop fills the size
                                  and cuts off the rest. Letterbox fits the whole picture in, and pads
                                  around it.
                                type: string
                                enum:
                                - Stretch
                                - CenterCrop
                                - Letterbox
                              shortestEdge:
                                description: 'For CenterCrop, the shorter side before the crop, such as
                                  256 for a size of 224. Default: just enough to fill the size.'
                                type: integer
                                maximum: 8192
                                minimum: 1
                              padValue:
                                description: 'For Letterbox, the grey of the padding. Default: 0.'
                                type: integer
                                maximum: 255
                                minimum: 0
                              interpolation:
                                description: 'Nearest, Bilinear, Bicubic or Lanczos. Default: Bilinear.'
                                type: string
                                enum:
                                - Nearest
                                - Bilinear
                                - Bicubic
                                - Lanczos
                              scale:
                                description: 'A value is (pixel * scale - mean) / std, for pixels from
                                  0 to 255. Default: 1/255.'
                                type: number
                                minimum: 0
                                exclusiveMinimum: true
                              mean:
                                description: For each channel, in the model's order.
                                type: array
                                items:
                                  type: number
                                maxItems: 3
                                minItems: 1
                              std:
                                description: For each channel, in the model's order.
                                type: array
                                items:
                                  type: number
                                  minimum: 0
                                  exclusiveMinimum: true
                                maxItems: 3
                                minItems: 1
                              layout:
                                description: NCHW has the channels before the height and width, and NHWC
                                  after.
                                type: string
                                enum:
                                - NCHW
                                - NHWC
                              channelOrder:
                                description: RGB, or BGR for a model that was trained on OpenCV's pictures.
                                type: string
                                enum:
                                - RGB
                                - BGR
                            x-kubernetes-validations:
                            - message: shortestEdge has no effect unless resize is CenterCrop
                              rule: '!has(self.shortestEdge) || (has(self.resize) && self.resize == ''CenterCrop'')'
                            - message: padValue has no effect unless resize is Letterbox
                              rule: '!has(self.padValue) || (has(self.resize) && self.resize == ''Letterbox'')'
                          python:
                            description: A function in the model's folder.
                            type: object
                            properties:
                              entrypoint:
                                description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                                type: string
                                maxLength: 512
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                            required:
                            - entrypoint
                        x-kubernetes-validations:
                        - message: set exactly one of text, image and python
                          rule: '(has(self.text) ? 1 : 0) + (has(self.image) ? 1 : 0) + (has(self.python)
                            ? 1 : 0) == 1'
                      output:
                        description: 'What callers get. Default: tensors, by position.'
                        type: object
                        properties:
                          classification:
                            description: Gives labels with their scores, best first.
                            type: object
                            properties:
                              activation:
                                description: 'Softmax or Sigmoid turns logits into scores, and None leaves
                                  the output as it is. Default: what the model''s folder states or implies.'
                                type: string
                                enum:
                                - Softmax
                                - Sigmoid
                                - None
                              topK:
                                description: 'How many classes to give. Default: all.'
                                type: integer
                                minimum: 1
                              labels:
                                description: 'One for each score. Default: the model''s own, or those
                                  of config.json.'
                                type: array
                                items:
                                  type: string
                                minItems: 1
                              labelsFile:
                                description: A UTF-8 text file in the model's folder, with one label a
                                  line.
                                type: string
                                maxLength: 512
                                minLength: 1
                                x-kubernetes-validations:
                                - message: must be a path inside the model's folder, with no leading '/'
                                    and no '..'
                                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                              node:
                                description: Which of the ordered output nodes to read, where there are
                                  several.
                                type: string
                                maxLength: 512
                                minLength: 1
                            x-kubernetes-validations:
                            - message: set labels or labelsFile, not both
                              rule: '!(has(self.labels) && has(self.labelsFile))'
                          tokenClassification:
                            description: Gives the entities in a text, with their places.
                            type: object
                            properties:
                              aggregation:
                                description: 'Simple joins neighbouring tokens of one entity. First does
                                  too, after giving each word the label of its first token. None gives
                                  single tokens. Default: Simple.'
                                type: string
                                enum:
                                - Simple
                                - First
                                - None
                              labels:
                                description: 'One for each score of a token, such as O, B-PER and I-PER.
                                  Default: those of config.json.'
                                type: array
                                items:
                                  type: string
                                minItems: 1
                              labelsFile:
                                description: A UTF-8 text file in the model's folder, with one label a
                                  line.
                                type: string
                                maxLength: 512
                                minLength: 1
                                x-kubernetes-validations:
                                - message: must be a path inside the model's folder, with no leading '/'
                                    and no '..'
                                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                              node:
                                description: Which of the ordered output nodes to read, where there are
                                  several.
                                type: string
                                maxLength: 512
                                minLength: 1
                            x-kubernetes-validations:
                            - message: set labels or labelsFile, not both
                              rule: '!(has(self.labels) && has(self.labelsFile))'
                          embedding:
                            description: Gives one vector.
                            type: object
                            properties:
                              pooling:
                                description: 'How the tokens'' vectors become one: Mean, Cls (the first),
                                  Max or LastToken. None is for an output that is one vector already.
                                  Default: what modules.json says.'
                                type: string
                                enum:
                                - Mean
                                - Cls
                                - Max
                                - LastToken
                                - None
                              normalize:
                                description: 'Scale the vector to length 1. Default: what modules.json
                                  says, or else false.'
                                type: boolean
                              node:
                                description: Which of the ordered output nodes to read, where there are
                                  several.
                                type: string
                                maxLength: 512
                                minLength: 1
                          python:
                            description: A function in the model's folder.
                            type: object
                            properties:
                              entrypoint:
                                description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                                type: string
                                maxLength: 512
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                            required:
                            - entrypoint
                        x-kubernetes-validations:
                        - message: set exactly one of classification, tokenClassification, embedding and
                            python
                          rule: '(has(self.classification) ? 1 : 0) + (has(self.tokenClassification) ?
                            1 : 0) + (has(self.embedding) ? 1 : 0) + (has(self.python) ? 1 : 0) == 1'
                      python:
                        description: One class in the model's folder, for both directions.
                        type: object
                        properties:
                          entrypoint:
                            description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                            type: string
                            maxLength: 512
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                        required:
                        - entrypoint
                    x-kubernetes-validations:
                    - message: set either python, or input and/or output
                      rule: has(self.python) != (has(self.input) || has(self.output))
                  checks:
                    description: Requests whose answers a version must get right before it takes traffic.
                    type: array
                    items:
                      description: One request, and what it must give.
                      type: object
                      properties:
                        name:
                          description: What a failure is reported under.
                          type: string
                          maxLength: 512
                          minLength: 1
                        method:
                          description: 'Predict, Classify or Regress, as on TensorFlow Serving''s routes,
                            or Serving for /v1/serving. Default: Classify for a request with ''examples'',
                            Predict for one with ''instances'' or ''inputs'', and otherwise Serving.'
                          type: string
                          enum:
                          - Predict
                          - Classify
                          - Regress
                          - Serving
                        signature:
                          description: 'Default: serving_default.'
                          type: string
                          maxLength: 512
                          minLength: 1
                        request:
                          description: The request's body. Give it as a string of JSON to keep 1.0, null
                            and large integers as they are.
                          x-kubernetes-preserve-unknown-fields: true
                        expect:
                          description: What the answer must hold.
                          type: object
                          properties:
                            topLabels:
                              description: The best label of each example or item, in order.
                              type: array
                              items:
                                type: string
                              minItems: 1
                            response:
                              description: The reply's body. Keys that it leaves out are not compared.
                                Give it as a string of JSON to keep 1.0, null and large integers as they
                                are.
                              x-kubernetes-preserve-unknown-fields: true
                            tolerance:
                              description: 'For the floats in response: absolute + relative * |expected|.'
                              type: object
                              properties:
                                absolute:
                                  description: 'Default: 0.00001.'
                                  type: number
                                  minimum: 0
                                relative:
                                  description: 'Default: 0.0001.'
                                  type: number
                                  minimum: 0
                      required:
                      - name
                      - request
                      - expect
                    maxItems: 256
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  checksFile:
                    description: A YAML or JSON list of further checks, in the model's folder.
                    type: string
                    maxLength: 512
                    minLength: 1
                    x-kubernetes-validations:
                    - message: must be a path inside the model's folder, with no leading '/' and no '..'
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                  replay:
                    description: Recorded requests that a version must answer alike to take traffic.
                    type: object
                    properties:
                      uri:
                        description: Where they are, as in spec.capture.uri.
                        type: string
                        maxLength: 1024
                        minLength: 1
                        x-kubernetes-validations:
                        - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, pvc://CLAIM/PATH
                            or file:///PATH; a plain path works only with `modelet serve`
                          rule: self.matches('^((s3|gs|az|pvc)://[^/]|file:///)')
                      requests:
                        description: 'How many of the newest to run. Default: 1000.'
                        type: integer
                        maximum: 100000
                        minimum: 1
                      minAgreement:
                        description: 'The share of them that must agree. Default: 1.'
                        type: number
                        maximum: 1
                        minimum: 0
                      tolerance:
                        description: For floats. A classifier needs only the same top label.
                        type: object
                        properties:
                          absolute:
                            description: 'Default: 0.00001.'
                            type: number
                            minimum: 0
                          relative:
                            description: 'Default: 0.0001.'
                            type: number
                            minimum: 0
                    required:
                    - uri
                  inference:
                    description: How requests are queued, merged and run.
                    type: object
                    properties:
                      mode:
                        description: 'Batched (default): a free worker takes the oldest request, and merges
                          into it the others that wait. Sequential: each request runs alone, on the next
                          free worker. InPlace: each runs alone, on the worker that loadBalance picks.'
                        type: string
                        enum:
                        - Batched
                        - Sequential
                        - InPlace
                      loadBalance:
                        description: For InPlace. FIFO (default) takes the first worker that is free.
                          RoundRobin takes the workers in turn, and waits for that one even if another
                          is free.
                        type: string
                        enum:
                        - FIFO
                        - RoundRobin
                      workers:
                        description: 'How many runs may go on at once. Workers share one copy of the weights
                          for each device. Default: one for each GPU, or what fits the CPU quota.'
                        type: integer
                        maximum: 256
                        minimum: 1
                      threadsPerWorker:
                        description: 'Threads that work on one run. More shorten a run, while more workers
                          serve more callers. Default: the CPU quota, shared out among the workers.'
                        type: integer
                        maximum: 256
                        minimum: 1
                      merging:
                        description: 'Whether requests may be merged, and large ones split. Auto (default):
                          where the model''s rows are proven independent. Always: on your word that they
                          are; if they are not, answers change with other callers'' rows. Never: each
                          request runs whole and alone.'
                        type: string
                        enum:
                        - Auto
                        - Always
                        - Never
                      maxBatchSize:
                        description: 'The most rows in a run: requests are merged up to it, and split
                          down to it. Larger batches raise throughput, and take more memory and time.
                          Default: 64, though a slow model''s batches end sooner, and a tiny model splits
                          a request into up to 1,024 rows a run.'
                        type: integer
                        minimum: 1
                      maxQueueSize:
                        description: 'The most requests that may wait; more are refused at once. A longer
                          queue absorbs bursts, at the cost of memory and latency. Default: 1024.'
                        type: integer
                        minimum: 1
                      timeoutSeconds:
                        description: 'How long a request may wait and run before it is failed. Default:
                          30.'
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                        maximum: 3600
                      allowTF32:
                        description: 'Let a GPU compute float32 with a 10-bit mantissa, which is faster
                          and changes answers in about the third digit. Needs spec.gpu. Default: false.'
                        type: boolean
                    x-kubernetes-validations:
                    - message: loadBalance has no effect unless mode is InPlace
                      rule: '!has(self.loadBalance) || (has(self.mode) && self.mode == ''InPlace'')'
                    - message: 'merging: Always needs mode Batched, as no other mode merges requests'
                      rule: '!(has(self.merging) && self.merging == ''Always'') || !has(self.mode) ||
                        self.mode == ''Batched'''
                required:
                - uri
                x-kubernetes-validations:
                - message: digest pins the versions, so versions.pollSeconds could never find a new one
                  rule: '!(has(self.digest) && has(self.versions) && has(self.versions.pollSeconds))'
                - message: versions, pollSeconds included, has no effect on an http(s)://, configmap://
                    or hf:// URI, which cannot hold numbered folders. Use a bucket, pvc:// or file://
                  rule: '!(has(self.versions) && self.uri.matches(''^(https?|configmap|hf)://'')) || self.uri.matches(''(?i)^https?://[^?#]*[.](zip|tar|tgz|tar[.](gz|bz2|xz))([?#]|$)|^.*[.](zip|tar|tgz|tar[.](gz|bz2|xz))$'')'
                - message: versions.pollSeconds has no effect on an archive or an oci:// URI, which is
                    fetched once. Use a folder in a bucket, pvc:// or file://
                  rule: '!(has(self.versions) && has(self.versions.pollSeconds) && self.uri.matches(''(?i)^https?://[^?#]*[.](zip|tar|tgz|tar[.](gz|bz2|xz))([?#]|$)|^.*[.](zip|tar|tgz|tar[.](gz|bz2|xz))$|^oci://''))'
                - message: format Python needs entrypoint, and no other format takes it
                  rule: '!has(self.format) || (self.format == ''Python'') == has(self.entrypoint)'
                - message: entrypoint's class reads its own files and items, so remove file, allowPickle,
                    missingValue, orderedInputNodes, orderedOutputNodes, signatures and adapter
                  rule: '!has(self.entrypoint) || !(has(self.file) || has(self.allowPickle) || has(self.missingValue)
                    || has(self.orderedInputNodes) || has(self.orderedOutputNodes) || has(self.signatures)
                    || has(self.adapter))'
                - message: normalizer is only for a Deeplearning4j zip
                  rule: '!has(self.normalizer) || (!has(self.entrypoint) && (!has(self.format) || self.format
                    == ''Deeplearning4j''))'
              models:
                description: Several models in one server, each with a name. The first answers routes
                  that name no model.
                type: array
                items:
                  description: One of several models in a server.
                  type: object
                  properties:
                    name:
                      description: The model's name in URLs.
                      type: string
                      maxLength: 512
                      minLength: 1
                      x-kubernetes-validations:
                      - message: must not hold '/' or ':', as it is part of URLs
                        rule: '!self.matches(''[/:]'')'
                    uri:
                      description: 'A model''s file or folder, a folder of its numbered versions, a folder
                        of such models, or a tar or zip archive of one of those: s3://BUCKET/PATH, gs://BUCKET/PATH,
                        az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION], oci://REGISTRY/NAME[:TAG], pvc://CLAIM/PATH,
                        configmap://NAME/KEY, http(s)://HOST/PATH, or file:///PATH in the pod. Off the
                        cluster, also a path relative to this file.'
                      type: string
                      maxLength: 4096
                      minLength: 1
                      x-kubernetes-validations:
                      - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION],
                          oci://REGISTRY/NAME[:TAG], pvc://CLAIM/PATH, configmap://NAME/KEY, http(s)://HOST/PATH
                          or file:///PATH; a plain path works only with `modelet serve`
                        rule: 'self.matches(''^(s3://[-._a-zA-Z0-9]+(/.*)?|gs://[-._a-z0-9]+(/.*)?|az://[-a-z0-9$]+(/.*)?|hf://[-._a-zA-Z0-9]+/[-._a-zA-Z0-9]+(:[^:
                          ]+)?|oci://[-.a-zA-Z0-9]+(:[0-9]+)?(/[-._a-z0-9]+)+(:[-._a-zA-Z0-9]+)?(@sha256:[0-9a-f]+)?|pvc://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/.*)?|configmap://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/[-._a-zA-Z0-9]*)?|file:///.+|https?://[^/?#].*)$'')'
                      - message: must not hold a '..' segment
                        rule: '!self.matches(''/[.][.](/|$)'')'
                    file:
                      description: Which file to load, where uri names a folder that holds several. With
                        model.safetensors, the graph is built from those weights even beside an ONNX file.
                      type: string
                      maxLength: 512
                      minLength: 1
                      x-kubernetes-validations:
                      - message: must be a path inside the model's folder, with no leading '/' and no
                          '..'
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    format:
                      description: 'In a cluster, SavedModel, Keras and GraphDef pick the TensorFlow image,
                        and ScikitLearn, XGBoost, LightGBM, CatBoost and MLflow the tabular one. Both
                        run the other formats too, on the CPU only. Default: Python with entrypoint, or
                        else what the URI holds, if the image can run it.'
                      type: string
                      enum:
                      - ONNX
                      - SavedModel
                      - ScikitLearn
                      - XGBoost
                      - LightGBM
                      - CatBoost
                      - MLflow
                      - Transformers
                      - Keras
                      - GraphDef
                      - Deeplearning4j
                      - SameDiff
                      - BigDL
                      - Python
                    entrypoint:
                      description: The subclass of modelet.Model that is the model, as MODULE:NAME, such
                        as model:Detector for a class in model.py. uri names its folder.
                      type: string
                      maxLength: 512
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                    allowPickle:
                      description: Load a joblib or pickle file. That runs the code in it, so set this
                        only if you trust everyone who can write to uri.
                      type: boolean
                    missingValue:
                      description: 'The number that an XGBoost model was trained to take for a missing
                        value: its `missing`, which its file does not record. Default: only null and NaN.'
                      type: number
                    normalizer:
                      description: Needed for a Deeplearning4j zip with normalizer.bin. Apply if callers
                        send raw values, and Ignore if they normalise them themselves.
                      type: string
                      enum:
                      - Apply
                      - Ignore
                    versions:
                      description: 'Which to serve, where uri names a folder of numbered versions. Default:
                        the newest that loads.'
                      type: object
                      properties:
                        latest:
                          description: 'Serve this many of the newest versions that load. Default: 1.'
                          type: integer
                          minimum: 1
                        all:
                          description: Serve every version that loads.
                          type: boolean
                        specific:
                          description: Serve these versions, each of which must load.
                          type: array
                          items:
                            type: integer
                            format: int64
                            minimum: 0
                          minItems: 1
                        labels:
                          description: Names that callers may use for versions. A labelled version stays
                            loaded.
                          type: object
                          additionalProperties:
                            type: integer
                            format: int64
                            minimum: 0
                          maxProperties: 256
                          x-kubernetes-validations:
                          - message: a label must not be empty, or hold '/' or ':', as it is part of URLs
                            rule: self.all(k, k.matches('^[^/:]+$'))
                        pollSeconds:
                          description: 'Look for new versions this often. Default: only when a replica
                            starts.'
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                      x-kubernetes-validations:
                      - message: set at most one of latest, all and specific
                        rule: '[has(self.latest), has(self.all) && self.all, has(self.specific)].filter(set,
                          set).size() <= 1'
                    digest:
                      description: Refuse any other bytes. For one file, 'sha256:' and what sha256sum
                        prints.
                      type: string
                      maxLength: 128
                      x-kubernetes-validations:
                      - message: must be 'sha256:' and 64 lower-case hexadecimal digits
                        rule: self.matches('^sha256:[0-9a-f]{64}$')
                    orderedInputNodes:
                      description: 'The nodes that positional inputs feed, inner ones included. Default:
                        the graph''s inputs, in its order.'
                      type: array
                      items:
                        type: string
                        maxLength: 512
                        minLength: 1
                      minItems: 1
                    orderedOutputNodes:
                      description: 'The nodes that positional outputs come from, inner ones included.
                        Default: the graph''s outputs, in its order.'
                      type: array
                      items:
                        type: string
                        maxLength: 512
                        minLength: 1
                      minItems: 1
                    signatures:
                      description: Named ways to call the model. Unless declared here, serving_default
                        is derived from the ordered nodes.
                      type: array
                      items:
                        description: A named way to call the model.
                        type: object
                        properties:
                          name:
                            description: What a request gives as signature_name.
                            type: string
                            maxLength: 512
                            minLength: 1
                          method:
                            description: Predict (default) takes any outputs. Classify takes the outputs
                              'scores' and/or 'classes'. Regress takes the one output 'outputs'.
                            type: string
                            enum:
                            - Predict
                            - Classify
                            - Regress
                          inputs:
                            description: 'Default: the ordered input nodes, under their own names.'
                            type: array
                            items:
                              description: One input of a signature.
                              type: object
                              properties:
                                name:
                                  description: The name in requests and replies.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                node:
                                  description: 'The tensor in the model''s graph, inner ones included.
                                    Default: name.'
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                features:
                                  description: 'For :classify and :regress, the features of an example
                                    that are joined, in this order, to make one row. Default: one feature,
                                    named like the input.'
                                  type: array
                                  items:
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                  minItems: 1
                                default:
                                  description: The value when a request leaves this input out. Where the
                                    node has rows, this is one row and is repeated for each.
                                  x-kubernetes-preserve-unknown-fields: true
                                nullAs:
                                  description: What JSON null means in this input, such as "NaN", 0 or
                                    "". Without it, null is refused.
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                            minItems: 1
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          outputs:
                            description: 'Default: the ordered output nodes, under their own names. For
                              Classify and Regress, the one among them that holds the scores or the value.'
                            type: array
                            items:
                              description: A name that callers use for one of the model's nodes.
                              type: object
                              properties:
                                name:
                                  description: The name in requests and replies.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                node:
                                  description: 'The tensor in the model''s graph, inner ones included.
                                    Default: name.'
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                              required:
                              - name
                            minItems: 1
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          classLabels:
                            description: 'One label for each column of ''scores''. Default: the model''s
                              own labels.'
                            type: array
                            items:
                              type: string
                            minItems: 1
                          classLabelsFile:
                            description: A UTF-8 text file in the model's folder, with one class label
                              a line.
                            type: string
                            maxLength: 512
                            minLength: 1
                            x-kubernetes-validations:
                            - message: must be a path inside the model's folder, with no leading '/' and
                                no '..'
                              rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                        required:
                        - name
                        x-kubernetes-validations:
                        - message: set classLabels or classLabelsFile, not both
                          rule: '!(has(self.classLabels) && has(self.classLabelsFile))'
                        - message: class labels have no effect unless method is Classify
                          rule: '!(has(self.classLabels) || has(self.classLabelsFile)) || (has(self.method)
                            && self.method == ''Classify'')'
                      maxItems: 64
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    adapter:
                      description: Lets callers send texts, pictures or objects of their own to /v1/serving
                        and :classify. The tensor routes stay open.
                      type: object
                      properties:
                        input:
                          description: 'What callers send. Default: tensors, by position.'
                          type: object
                          properties:
                            text:
                              description: Takes a text, or a pair of texts.
                              type: object
                              properties:
                                maxTokens:
                                  description: 'The longest text, special tokens included. Default: what
                                    the model''s folder states, as far as the model''s shape and positions
                                    allow.'
                                  type: integer
                                  maximum: 1048576
                                  minimum: 1
                                truncate:
                                  description: 'Cut a longer text short. Default: false, which refuses
                                    it.'
                                  type: boolean
                                tokenizerFile:
                                  description: 'A Hugging Face tokenizer in the model''s folder. Default:
                                    tokenizer.json.'
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                  x-kubernetes-validations:
                                  - message: must be a path inside the model's folder, with no leading
                                      '/' and no '..'
                                    rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                                prompt:
                                  description: 'The name of one of the model''s own prompts, such as query,
                                    to put before each text. Default: the one that its folder names as
                                    the default, if any.'
                                  type: string
                                  maxLength: 256
                                  minLength: 1
                                promptText:
                                  description: What to put before each text, in place of a prompt of the
                                    model's. An empty one turns the model's default prompt off.
                                  type: string
                                  maxLength: 4096
                              x-kubernetes-validations:
                              - message: set prompt or promptText, not both
                                rule: '!(has(self.prompt) && has(self.promptText))'
                            image:
                              description: Takes a JPEG, PNG or WebP picture. What is not set here comes
                                from the model's shape or from its image processor's file.
                              type: object
                              properties:
                                size:
                                  description: What the model is given.
                                  type: object
                                  properties:
                                    height:
                                      description: In pixels.
                                      type: integer
                                      maximum: 8192
                                      minimum: 1
                                    width:
                                      description: In pixels.
                                      type: integer
                                      maximum: 8192
                                      minimum: 1
                                  required:
                                  - height
                                  - width
                                resize:
                                  description: Stretch ignores the proportions. CenterCrop fills the size
                                    and cuts off the rest. Letterbox fits the whole picture in, and pads
                                    around it.
                                  type: string
                                  enum:
                                  - Stretch
                                  - CenterCrop
                                  - Letterbox
                                shortestEdge:
                                  description: 'For CenterCrop, the shorter side before the crop, such
                                    as 256 for a size of 224. Default: just enough to fill the size.'
                                  type: integer
                                  maximum: 8192
                                  minimum: 1
                                padValue:
                                  description: 'For Letterbox, the grey of the padding. Default: 0.'
                                  type: integer
                                  maximum: 255
                                  minimum: 0
                                interpolation:
                                  description: 'Nearest, Bilinear, Bicubic or Lanczos. Default: Bilinear.'
                                  type: string
                                  enum:
                                  - Nearest
                                  - Bilinear
                                  - Bicubic
                                  - Lanczos
                                scale:
                                  description: 'A value is (pixel * scale - mean) / std, for pixels from
                                    0 to 255. Default: 1/255.'
                                  type: number
                                  minimum: 0
                                  exclusiveMinimum: true
                                mean:
                                  description: For each channel, in the model's order.
                                  type: array
                                  items:
                                    type: number
                                  maxItems: 3
                                  minItems: 1
                                std:
                                  description: For each channel, in the model's order.
                                  type: array
                                  items:
                                    type: number
                                    minimum: 0
                                    exclusiveMinimum: true
                                  maxItems: 3
                                  minItems: 1
                                layout:
                                  description: NCHW has the channels before the height and width, and
                                    NHWC after.
                                  type: string
                                  enum:
                                  - NCHW
                                  - NHWC
                                channelOrder:
                                  description: RGB, or BGR for a model that was trained on OpenCV's pictures.
                                  type: string
                                  enum:
                                  - RGB
                                  - BGR
                              x-kubernetes-validations:
                              - message: shortestEdge has no effect unless resize is CenterCrop
                                rule: '!has(self.shortestEdge) || (has(self.resize) && self.resize ==
                                  ''CenterCrop'')'
                              - message: padValue has no effect unless resize is Letterbox
                                rule: '!has(self.padValue) || (has(self.resize) && self.resize == ''Letterbox'')'
                            python:
                              description: A function in the model's folder.
                              type: object
                              properties:
                                entrypoint:
                                  description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                                  type: string
                                  maxLength: 512
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                              required:
                              - entrypoint
                          x-kubernetes-validations:
                          - message: set exactly one of text, image and python
                            rule: '(has(self.text) ? 1 : 0) + (has(self.image) ? 1 : 0) + (has(self.python)
                              ? 1 : 0) == 1'
                        output:
                          description: 'What callers get. Default: tensors, by position.'
                          type: object
                          properties:
                            classification:
                              description: Gives labels with their scores, best first.
                              type: object
                              properties:
                                activation:
                                  description: 'Softmax or Sigmoid turns logits into scores, and None
                                    leaves the output as it is. Default: what the model''s folder states
                                    or implies.'
                                  type: string
                                  enum:
                                  - Softmax
                                  - Sigmoid
                                  - None
                                topK:
                                  description: 'How many classes to give. Default: all.'
                                  type: integer
                                  minimum: 1
                                labels:
                                  description: 'One for each score. Default: the model''s own, or those
                                    of config.json.'
                                  type: array
                                  items:
                                    type: string
                                  minItems: 1
                                labelsFile:
                                  description: A UTF-8 text file in the model's folder, with one label
                                    a line.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                  x-kubernetes-validations:
                                  - message: must be a path inside the model's folder, with no leading
                                      '/' and no '..'
                                    rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                                node:
                                  description: Which of the ordered output nodes to read, where there
                                    are several.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                              x-kubernetes-validations:
                              - message: set labels or labelsFile, not both
                                rule: '!(has(self.labels) && has(self.labelsFile))'
                            tokenClassification:
                              description: Gives the entities in a text, with their places.
                              type: object
                              properties:
                                aggregation:
                                  description: 'Simple joins neighbouring tokens of one entity. First
                                    does too, after giving each word the label of its first token. None
                                    gives single tokens. Default: Simple.'
                                  type: string
                                  enum:
                                  - Simple
                                  - First
                                  - None
                                labels:
                                  description: 'One for each score of a token, such as O, B-PER and I-PER.
                                    Default: those of config.json.'
                                  type: array
                                  items:
                                    type: string
                                  minItems: 1
                                labelsFile:
                                  description: A UTF-8 text file in the model's folder, with one label
                                    a line.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                  x-kubernetes-validations:
                                  - message: must be a path inside the model's folder, with no leading
                                      '/' and no '..'
                                    rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                                node:
                                  description: Which of the ordered output nodes to read, where there
                                    are several.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                              x-kubernetes-validations:
                              - message: set labels or labelsFile, not both
                                rule: '!(has(self.labels) && has(self.labelsFile))'
                            embedding:
                              description: Gives one vector.
                              type: object
                              properties:
                                pooling:
                                  description: 'How the tokens'' vectors become one: Mean, Cls (the first),
                                    Max or LastToken. None is for an output that is one vector already.
                                    Default: what modules.json says.'
                                  type: string
                                  enum:
                                  - Mean
                                  - Cls
                                  - Max
                                  - LastToken
                                  - None
                                normalize:
                                  description: 'Scale the vector to length 1. Default: what modules.json
                                    says, or else false.'
                                  type: boolean
                                node:
                                  description: Which of the ordered output nodes to read, where there
                                    are several.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                            python:
                              description: A function in the model's folder.
                              type: object
                              properties:
                                entrypoint:
                                  description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                                  type: string
                                  maxLength: 512
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                              required:
                              - entrypoint
                          x-kubernetes-validations:
                          - message: set exactly one of classification, tokenClassification, embedding
                              and python
                            rule: '(has(self.classification) ? 1 : 0) + (has(self.tokenClassification)
                              ? 1 : 0) + (has(self.embedding) ? 1 : 0) + (has(self.python) ? 1 : 0) ==
                              1'
                        python:
                          description: One class in the model's folder, for both directions.
                          type: object
                          properties:
                            entrypoint:
                              description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                              type: string
                              maxLength: 512
                              pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                          required:
                          - entrypoint
                      x-kubernetes-validations:
                      - message: set either python, or input and/or output
                        rule: has(self.python) != (has(self.input) || has(self.output))
                    checks:
                      description: Requests whose answers a version must get right before it takes traffic.
                      type: array
                      items:
                        description: One request, and what it must give.
                        type: object
                        properties:
                          name:
                            description: What a failure is reported under.
                            type: string
                            maxLength: 512
                            minLength: 1
                          method:
                            description: 'Predict, Classify or Regress, as on TensorFlow Serving''s routes,
                              or Serving for /v1/serving. Default: Classify for a request with ''examples'',
                              Predict for one with ''instances'' or ''inputs'', and otherwise Serving.'
                            type: string
                            enum:
                            - Predict
                            - Classify
                            - Regress
                            - Serving
                          signature:
                            description: 'Default: serving_default.'
                            type: string
                            maxLength: 512
                            minLength: 1
                          request:
                            description: The request's body. Give it as a string of JSON to keep 1.0,
                              null and large integers as they are.
                            x-kubernetes-preserve-unknown-fields: true
                          expect:
                            description: What the answer must hold.
                            type: object
                            properties:
                              topLabels:
                                description: The best label of each example or item, in order.
                                type: array
                                items:
                                  type: string
                                minItems: 1
                              response:
                                description: The reply's body. Keys that it leaves out are not compared.
                                  Give it as a string of JSON to keep 1.0, null and large integers as
                                  they are.
                                x-kubernetes-preserve-unknown-fields: true
                              tolerance:
                                description: 'For the floats in response: absolute + relative * |expected|.'
                                type: object
                                properties:
                                  absolute:
                                    description: 'Default: 0.00001.'
                                    type: number
                                    minimum: 0
                                  relative:
                                    description: 'Default: 0.0001.'
                                    type: number
                                    minimum: 0
                        required:
                        - name
                        - request
                        - expect
                      maxItems: 256
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    checksFile:
                      description: A YAML or JSON list of further checks, in the model's folder.
                      type: string
                      maxLength: 512
                      minLength: 1
                      x-kubernetes-validations:
                      - message: must be a path inside the model's folder, with no leading '/' and no
                          '..'
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    replay:
                      description: Recorded requests that a version must answer alike to take traffic.
                      type: object
                      properties:
                        uri:
                          description: Where they are, as in spec.capture.uri.
                          type: string
                          maxLength: 1024
                          minLength: 1
                          x-kubernetes-validations:
                          - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH,
                              pvc://CLAIM/PATH or file:///PATH; a plain path works only with `modelet
                              serve`
                            rule: self.matches('^((s3|gs|az|pvc)://[^/]|file:///)')
                        requests:
                          description: 'How many of the newest to run. Default: 1000.'
                          type: integer
                          maximum: 100000
                          minimum: 1
                        minAgreement:
                          description: 'The share of them that must agree. Default: 1.'
                          type: number
                          maximum: 1
                          minimum: 0
                        tolerance:
                          description: For floats. A classifier needs only the same top label.
                          type: object
                          properties:
                            absolute:
                              description: 'Default: 0.00001.'
                              type: number
                              minimum: 0
                            relative:
                              description: 'Default: 0.0001.'
                              type: number
                              minimum: 0
                      required:
                      - uri
                    inference:
                      description: How requests are queued, merged and run.
                      type: object
                      properties:
                        mode:
                          description: 'Batched (default): a free worker takes the oldest request, and
                            merges into it the others that wait. Sequential: each request runs alone,
                            on the next free worker. InPlace: each runs alone, on the worker that loadBalance
                            picks.'
                          type: string
                          enum:
                          - Batched
                          - Sequential
                          - InPlace
                        loadBalance:
                          description: For InPlace. FIFO (default) takes the first worker that is free.
                            RoundRobin takes the workers in turn, and waits for that one even if another
                            is free.
                          type: string
                          enum:
                          - FIFO
                          - RoundRobin
                        workers:
                          description: 'How many runs may go on at once. Workers share one copy of the
                            weights for each device. Default: one for each GPU, or what fits the CPU quota.'
                          type: integer
                          maximum: 256
                          minimum: 1
                        threadsPerWorker:
                          description: 'Threads that work on one run. More shorten a run, while more workers
                            serve more callers. Default: the CPU quota, shared out among the workers.'
                          type: integer
                          maximum: 256
                          minimum: 1
                        merging:
                          description: 'Whether requests may be merged, and large ones split. Auto (default):
                            where the model''s rows are proven independent. Always: on your word that
                            they are; if they are not, answers change with other callers'' rows. Never:
                            each request runs whole and alone.'
                          type: string
                          enum:
                          - Auto
                          - Always
                          - Never
                        maxBatchSize:
                          description: 'The most rows in a run: requests are merged up to it, and split
                            down to it. Larger batches raise throughput, and take more memory and time.
                            Default: 64, though a slow model''s batches end sooner, and a tiny model splits
                            a request into up to 1,024 rows a run.'
                          type: integer
                          minimum: 1
                        maxQueueSize:
                          description: 'The most requests that may wait; more are refused at once. A longer
                            queue absorbs bursts, at the cost of memory and latency. Default: 1024.'
                          type: integer
                          minimum: 1
                        timeoutSeconds:
                          description: 'How long a request may wait and run before it is failed. Default:
                            30.'
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          maximum: 3600
                        allowTF32:
                          description: 'Let a GPU compute float32 with a 10-bit mantissa, which is faster
                            and changes answers in about the third digit. Needs spec.gpu. Default: false.'
                          type: boolean
                      x-kubernetes-validations:
                      - message: loadBalance has no effect unless mode is InPlace
                        rule: '!has(self.loadBalance) || (has(self.mode) && self.mode == ''InPlace'')'
                      - message: 'merging: Always needs mode Batched, as no other mode merges requests'
                        rule: '!(has(self.merging) && self.merging == ''Always'') || !has(self.mode) ||
                          self.mode == ''Batched'''
                  required:
                  - name
                  - uri
                  x-kubernetes-validations:
                  - message: digest pins the versions, so versions.pollSeconds could never find a new
                      one
                    rule: '!(has(self.digest) && has(self.versions) && has(self.versions.pollSeconds))'
                  - message: versions, pollSeconds included, has no effect on an http(s)://, configmap://
                      or hf:// URI, which cannot hold numbered folders. Use a bucket, pvc:// or file://
                    rule: '!(has(self.versions) && self.uri.matches(''^(https?|configmap|hf)://'')) ||
                      self.uri.matches(''(?i)^https?://[^?#]*[.](zip|tar|tgz|tar[.](gz|bz2|xz))([?#]|$)|^.*[.](zip|tar|tgz|tar[.](gz|bz2|xz))$'')'
                  - message: versions.pollSeconds has no effect on an archive or an oci:// URI, which
                      is fetched once. Use a folder in a bucket, pvc:// or file://
                    rule: '!(has(self.versions) && has(self.versions.pollSeconds) && self.uri.matches(''(?i)^https?://[^?#]*[.](zip|tar|tgz|tar[.](gz|bz2|xz))([?#]|$)|^.*[.](zip|tar|tgz|tar[.](gz|bz2|xz))$|^oci://''))'
                  - message: format Python needs entrypoint, and no other format takes it
                    rule: '!has(self.format) || (self.format == ''Python'') == has(self.entrypoint)'
                  - message: entrypoint's class reads its own files and items, so remove file, allowPickle,
                      missingValue, orderedInputNodes, orderedOutputNodes, signatures and adapter
                    rule: '!has(self.entrypoint) || !(has(self.file) || has(self.allowPickle) || has(self.missingValue)
                      || has(self.orderedInputNodes) || has(self.orderedOutputNodes) || has(self.signatures)
                      || has(self.adapter))'
                  - message: normalizer is only for a Deeplearning4j zip
                    rule: '!has(self.normalizer) || (!has(self.entrypoint) && (!has(self.format) || self.format
                      == ''Deeplearning4j''))'
                maxItems: 64
                minItems: 1
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pipelines:
                description: Models that are joined in the pod. Each pipeline is called like a model.
                type: array
                items:
                  description: Models that are joined, and called as one.
                  type: object
                  properties:
                    name:
                      description: Its name in URLs.
                      type: string
                      maxLength: 512
                      minLength: 1
                      x-kubernetes-validations:
                      - message: must not hold '/' or ':', as it is part of URLs
                        rule: '!self.matches(''[/:]'')'
                    steps:
                      description: In any order. Those that do not need each other run side by side.
                      type: array
                      items:
                        description: One call of a model. It runs as soon as its inputs are there.
                        type: object
                        properties:
                          name:
                            description: What other steps, errors, traces and metrics call it.
                            type: string
                            maxLength: 63
                            x-kubernetes-validations:
                            - message: must be letters, digits, '-' and '_', and not 'request'
                              rule: self.matches('^[A-Za-z0-9_-]+$') && self != 'request'
                          model:
                            description: One of the service's models, or another pipeline.
                            type: string
                            maxLength: 512
                            minLength: 1
                          version:
                            description: 'A version that the model serves. Default: its default one.'
                            type: integer
                            format: int64
                            minimum: 0
                          signature:
                            description: 'Default: serving_default. It must be named if the model has
                              an adapter, which a step does not run.'
                            type: string
                            maxLength: 512
                            minLength: 1
                          inputs:
                            description: The signature's inputs. A table model takes its columns by name,
                              or all of them as one tensor of any other name.
                            type: array
                            items:
                              description: A tensor, and where it comes from.
                              type: object
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                  maxLength: 512
                                  minLength: 1
                                from:
                                  description: STEP.OUTPUT for an output of a step. A step's input may
                                    also be request.NAME, which makes NAME an input of the pipeline.
                                  type: string
                                  pattern: ^[A-Za-z0-9_-]+[.].
                              required:
                              - name
                              - from
                            minItems: 1
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        required:
                        - name
                        - model
                        - inputs
                      maxItems: 64
                      minItems: 1
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    outputs:
                      description: What callers get.
                      type: array
                      items:
                        description: A tensor, and where it comes from.
                        type: object
                        properties:
                          name:
                            description: Its name.
                            type: string
                            maxLength: 512
                            minLength: 1
                          from:
                            description: STEP.OUTPUT for an output of a step. A step's input may also
                              be request.NAME, which makes NAME an input of the pipeline.
                            type: string
                            pattern: ^[A-Za-z0-9_-]+[.].
                        required:
                        - name
                        - from
                      minItems: 1
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    checks:
                      description: Requests that it must answer rightly before it takes traffic, and before
                        a polled version of a step does.
                      type: array
                      items:
                        description: One request, and what it must give.
                        type: object
                        properties:
                          name:
                            description: What a failure is reported under.
                            type: string
                            maxLength: 512
                            minLength: 1
                          method:
                            description: 'Predict, Classify or Regress, as on TensorFlow Serving''s routes,
                              or Serving for /v1/serving. Default: Classify for a request with ''examples'',
                              Predict for one with ''instances'' or ''inputs'', and otherwise Serving.'
                            type: string
                            enum:
                            - Predict
                            - Classify
                            - Regress
                            - Serving
                          signature:
                            description: 'Default: serving_default.'
                            type: string
                            maxLength: 512
                            minLength: 1
                          request:
                            description: The request's body. Give it as a string of JSON to keep 1.0,
                              null and large integers as they are.
                            x-kubernetes-preserve-unknown-fields: true
                          expect:
                            description: What the answer must hold.
                            type: object
                            properties:
                              topLabels:
                                description: The best label of each example or item, in order.
                                type: array
                                items:
                                  type: string
                                minItems: 1
                              response:
                                description: The reply's body. Keys that it leaves out are not compared.
                                  Give it as a string of JSON to keep 1.0, null and large integers as
                                  they are.
                                x-kubernetes-preserve-unknown-fields: true
                              tolerance:
                                description: 'For the floats in response: absolute + relative * |expected|.'
                                type: object
                                properties:
                                  absolute:
                                    description: 'Default: 0.00001.'
                                    type: number
                                    minimum: 0
                                  relative:
                                    description: 'Default: 0.0001.'
                                    type: number
                                    minimum: 0
                        required:
                        - name
                        - request
                        - expect
                      maxItems: 256
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - steps
                  - outputs
                maxItems: 32
                minItems: 1
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              storage:
                description: How pods log in to the stores that hold the models, and whom they trust.
                type: object
                properties:
                  secretName:
                    description: 'A Secret in this namespace, with a store''s usual variables as its keys,
                      or gcloud-application-credentials.json, or a pull Secret for oci://. It reaches
                      the pods directly. Default: the workload identity of pod.serviceAccountName.'
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  caBundle:
                    description: Authorities to trust beside the system's, for every store, https:// and
                      the package index.
                    type: object
                    properties:
                      configMapName:
                        description: A ConfigMap in this namespace.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      key:
                        description: 'Its key that holds the certificates, as PEM. Default: ca.crt.'
                        type: string
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                    required:
                    - configMapName
              tensorflowServing:
                description: Options of TensorFlow Serving's API.
                type: object
                properties:
                  checkMethodName:
                    description: 'Refuse to classify or regress with a signature of another method. Default:
                      false, as TensorFlow 2 marks every signature as predict.'
                    type: boolean
                  tensorEncoding:
                    description: Whether gRPC replies hold numbers in typed fields such as float_val (Fields,
                      the default), or packed in tensor_content, which is faster.
                    type: string
                    enum:
                    - Fields
                    - Content
                  cors:
                    description: 'Let pages of any origin call the routes under /v1/. Default: false.'
                    type: boolean
              gpu:
                description: 'Run on NVIDIA GPUs; {} asks for one of any kind. Default: the CPU.'
                type: object
                properties:
                  count:
                    description: 'Devices for each replica. Each holds its own copy of the model. Default:
                      1.'
                    type: integer
                    maximum: 64
                    minimum: 1
                  products:
                    description: 'Run only on one of these, named as people say them: T4, L4, A10G, L40S,
                      A100, H100 and others. Any other name must equal a node''s GPU label. Default: any.'
                    type: array
                    items:
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-._A-Za-z0-9]*[A-Za-z0-9])?$
                    maxItems: 32
                    minItems: 1
                    x-kubernetes-list-type: set
                  minMemory:
                    description: 'The least memory of each device, as advertised: 16Gi admits a T4, which
                      reports 15Gi. Default: any.'
                    type: string
                    maxLength: 16
                    x-kubernetes-validations:
                    - message: must be an amount with the unit Gi, G, Mi or M, such as 16Gi
                      rule: self.matches('^([1-9][0-9]*(?:[.][0-9]+)?)(Mi|Gi|M|G)$')
                  resourceName:
                    description: 'The extended resource to ask for, such as nvidia.com/mig-1g.5gb or nvidia.com/gpu.shared.
                      Default: nvidia.com/gpu.'
                    type: string
                    maxLength: 316
                    pattern: ^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-._A-Za-z0-9]*$
                  allowCpuFallback:
                    description: 'Serve on the CPU when CUDA does not start on the node, or has no kernels
                      for the model. Pods still need a free GPU to be scheduled. Default: false.'
                    type: boolean
                x-kubernetes-validations:
                - message: minMemory has no effect on a MIG resource, whose name fixes its memory
                  rule: '!(has(self.minMemory) && has(self.resourceName) && self.resourceName.startsWith(''nvidia.com/mig-''))'
              replicas:
                description: 'How many pods serve; 0 stops the service. Under autoscaling, only the count
                  that a new service starts with. Default: 1.'
                type: integer
                maximum: 10000
                minimum: 0
                default: 1
              autoscaling:
                description: Sets the number of replicas from the load, down to zero if allowed.
                type: object
                properties:
                  minReplicas:
                    description: 'The fewest replicas. With 0, an idle service has no pods, and its next
                      request waits for one. Default: 1.'
                    type: integer
                    maximum: 10000
                    minimum: 0
                  maxReplicas:
                    description: The most replicas.
                    type: integer
                    maximum: 10000
                    minimum: 1
                  targetConcurrency:
                    description: How many requests each replica should have on average, queued or running.
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1000000
                  targetCPUUtilization:
                    description: How much CPU each replica should use, in percent of its CPU request,
                      or of one core if none is set. With both targets, the one that needs more replicas
                      decides.
                    type: integer
                    maximum: 100000
                    minimum: 1
                  scaleDownSeconds:
                    description: 'For how long fewer replicas must have been enough before some are removed.
                      Default: 300.'
                    type: integer
                    maximum: 3600
                    minimum: 10
                  idleSeconds:
                    description: 'With minReplicas 0, how long after its last request a service gives
                      up its pods. Default: 300.'
                    type: integer
                    maximum: 2592000
                    minimum: 1
                  activationTimeoutSeconds:
                    description: 'With minReplicas 0, how long a request waits for a pod before it is
                      refused. Default: 600.'
                    type: integer
                    maximum: 3600
                    minimum: 1
                required:
                - maxReplicas
                x-kubernetes-validations:
                - message: minReplicas must not be above maxReplicas
                  rule: '(has(self.minReplicas) ? self.minReplicas : 1) <= self.maxReplicas'
                - message: set targetConcurrency, targetCPUUtilization or both, or nothing decides when
                    to add a replica
                  rule: 'has(self.targetConcurrency) || has(self.targetCPUUtilization) || self.maxReplicas
                    == 1 || self.maxReplicas <= (has(self.minReplicas) ? self.minReplicas : 1)'
                - message: idleSeconds and activationTimeoutSeconds have no effect unless minReplicas
                    is 0
                  rule: '(has(self.minReplicas) ? self.minReplicas : 1) == 0 || !(has(self.idleSeconds)
                    || has(self.activationTimeoutSeconds))'
              rollout:
                description: How a change replaces what serves.
                type: object
                properties:
                  strategy:
                    description: SurgeFirst (default) starts a new pod before it stops an old one, and
                      needs room for one more. ReplaceFirst stops one first, and restores it if the new
                      one fails.
                    type: string
                    enum:
                    - SurgeFirst
                    - ReplaceFirst
                  maxSurge:
                    description: 'How many pods more than replicas SurgeFirst may run, once the first
                      new pod has passed the gate. A number, or a percentage such as 25%, rounded up.
                      Default: 1.'
                    minimum: 1
                    pattern: ^([1-9][0-9]?|100)%$
                    x-kubernetes-int-or-string: true
                  checkContract:
                    description: 'Refuse a revision that would break the callers of the serving one. Default:
                      true.'
                    type: boolean
                  acceptBreakingRevision:
                    description: Let this one revision through although it breaks callers. Its refusal
                      gives the value.
                    type: string
                    pattern: ^[0-9a-f]{8}$
                  historyLimit:
                    description: 'How many entries status.history has, with the serving revision''s. Their
                      specs and uploads are kept for `modelet undo`. Default: 5.'
                    type: integer
                    maximum: 20
                    minimum: 1
                x-kubernetes-validations:
                - message: acceptBreakingRevision has no effect while checkContract is false
                  rule: '!has(self.acceptBreakingRevision) || !has(self.checkContract) || self.checkContract'
                - message: 'maxSurge has no effect with strategy: ReplaceFirst'
                  rule: '!has(self.maxSurge) || !has(self.strategy) || self.strategy == ''SurgeFirst'''
              canary:
                description: A second model that answers a share of the requests.
                type: object
                properties:
                  percent:
                    description: Its share of the inference requests that name no version. Changing it
                      restarts no pod.
                    type: integer
                    maximum: 100
                    minimum: 0
                  model:
                    description: A whole model, with the fields of spec.model. It takes only the name
                      from there, and the checks and replay if it has none.
                    type: object
                    properties:
                      name:
                        description: 'The model''s name in URLs. Default: metadata.name.'
                        type: string
                        maxLength: 512
                        minLength: 1
                        x-kubernetes-validations:
                        - message: must not hold '/' or ':', as it is part of URLs
                          rule: '!self.matches(''[/:]'')'
                      uri:
                        description: 'A model''s file or folder, a folder of its numbered versions, a
                          folder of such models, or a tar or zip archive of one of those: s3://BUCKET/PATH,
                          gs://BUCKET/PATH, az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION], oci://REGISTRY/NAME[:TAG],
                          pvc://CLAIM/PATH, configmap://NAME/KEY, http(s)://HOST/PATH, or file:///PATH
                          in the pod. Off the cluster, also a path relative to this file.'
                        type: string
                        maxLength: 4096
                        minLength: 1
                        x-kubernetes-validations:
                        - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION],
                            oci://REGISTRY/NAME[:TAG], pvc://CLAIM/PATH, configmap://NAME/KEY, http(s)://HOST/PATH
                            or file:///PATH; a plain path works only with `modelet serve`
                          rule: 'self.matches(''^(s3://[-._a-zA-Z0-9]+(/.*)?|gs://[-._a-z0-9]+(/.*)?|az://[-a-z0-9$]+(/.*)?|hf://[-._a-zA-Z0-9]+/[-._a-zA-Z0-9]+(:[^:
                            ]+)?|oci://[-.a-zA-Z0-9]+(:[0-9]+)?(/[-._a-z0-9]+)+(:[-._a-zA-Z0-9]+)?(@sha256:[0-9a-f]+)?|pvc://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/.*)?|configmap://[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/[-._a-zA-Z0-9]*)?|file:///.+|https?://[^/?#].*)$'')'
                        - message: must not hold a '..' segment
                          rule: '!self.matches(''/[.][.](/|$)'')'
                      file:
                        description: Which file to load, where uri names a folder that holds several.
                          With model.safetensors, the graph is built from those weights even beside an
                          ONNX file.
                        type: string
                        maxLength: 512
                        minLength: 1
                        x-kubernetes-validations:
                        - message: must be a path inside the model's folder, with no leading '/' and no
                            '..'
                          rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                      format:
                        description: 'In a cluster, SavedModel, Keras and GraphDef pick the TensorFlow
                          image, and ScikitLearn, XGBoost, LightGBM, CatBoost and MLflow the tabular one.
                          Both run the other formats too, on the CPU only. Default: Python with entrypoint,
                          or else what the URI holds, if the image can run it.'
                        type: string
                        enum:
                        - ONNX
                        - SavedModel
                        - ScikitLearn
                        - XGBoost
                        - LightGBM
                        - CatBoost
                        - MLflow
                        - Transformers
                        - Keras
                        - GraphDef
                        - Deeplearning4j
                        - SameDiff
                        - BigDL
                        - Python
                      entrypoint:
                        description: The subclass of modelet.Model that is the model, as MODULE:NAME,
                          such as model:Detector for a class in model.py. uri names its folder.
                        type: string
                        maxLength: 512
                        pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                      allowPickle:
                        description: Load a joblib or pickle file. That runs the code in it, so set this
                          only if you trust everyone who can write to uri.
                        type: boolean
                      missingValue:
                        description: 'The number that an XGBoost model was trained to take for a missing
                          value: its `missing`, which its file does not record. Default: only null and
                          NaN.'
                        type: number
                      normalizer:
                        description: Needed for a Deeplearning4j zip with normalizer.bin. Apply if callers
                          send raw values, and Ignore if they normalise them themselves.
                        type: string
                        enum:
                        - Apply
                        - Ignore
                      versions:
                        description: 'Which to serve, where uri names a folder of numbered versions. Default:
                          the newest that loads.'
                        type: object
                        properties:
                          latest:
                            description: 'Serve this many of the newest versions that load. Default: 1.'
                            type: integer
                            minimum: 1
                          all:
                            description: Serve every version that loads.
                            type: boolean
                          specific:
                            description: Serve these versions, each of which must load.
                            type: array
                            items:
                              type: integer
                              format: int64
                              minimum: 0
                            minItems: 1
                          labels:
                            description: Names that callers may use for versions. A labelled version stays
                              loaded.
                            type: object
                            additionalProperties:
                              type: integer
                              format: int64
                              minimum: 0
                            maxProperties: 256
                            x-kubernetes-validations:
                            - message: a label must not be empty, or hold '/' or ':', as it is part of
                                URLs
                              rule: self.all(k, k.matches('^[^/:]+$'))
                          pollSeconds:
                            description: 'Look for new versions this often. Default: only when a replica
                              starts.'
                            type: number
                            minimum: 0
                            exclusiveMinimum: true
                        x-kubernetes-validations:
                        - message: set at most one of latest, all and specific
                          rule: '[has(self.latest), has(self.all) && self.all, has(self.specific)].filter(set,
                            set).size() <= 1'
                      digest:
                        description: Refuse any other bytes. For one file, 'sha256:' and what sha256sum
                          prints.
                        type: string
                        maxLength: 128
                        x-kubernetes-validations:
                        - message: must be 'sha256:' and 64 lower-case hexadecimal digits
                          rule: self.matches('^sha256:[0-9a-f]{64}$')
                      orderedInputNodes:
                        description: 'The nodes that positional inputs feed, inner ones included. Default:
                          the graph''s inputs, in its order.'
                        type: array
                        items:
                          type: string
                          maxLength: 512
                          minLength: 1
                        minItems: 1
                      orderedOutputNodes:
                        description: 'The nodes that positional outputs come from, inner ones included.
                          Default: the graph''s outputs, in its order.'
                        type: array
                        items:
                          type: string
                          maxLength: 512
                          minLength: 1
                        minItems: 1
                      signatures:
                        description: Named ways to call the model. Unless declared here, serving_default
                          is derived from the ordered nodes.
                        type: array
                        items:
                          description: A named way to call the model.
                          type: object
                          properties:
                            name:
                              description: What a request gives as signature_name.
                              type: string
                              maxLength: 512
                              minLength: 1
                            method:
                              description: Predict (default) takes any outputs. Classify takes the outputs
                                'scores' and/or 'classes'. Regress takes the one output 'outputs'.
                              type: string
                              enum:
                              - Predict
                              - Classify
                              - Regress
                            inputs:
                              description: 'Default: the ordered input nodes, under their own names.'
                              type: array
                              items:
                                description: One input of a signature.
                                type: object
                                properties:
                                  name:
                                    description: The name in requests and replies.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                  node:
                                    description: 'The tensor in the model''s graph, inner ones included.
                                      Default: name.'
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                  features:
                                    description: 'For :classify and :regress, the features of an example
                                      that are joined, in this order, to make one row. Default: one feature,
                                      named like the input.'
                                    type: array
                                    items:
                                      type: string
                                      maxLength: 512
                                      minLength: 1
                                    minItems: 1
                                  default:
                                    description: The value when a request leaves this input out. Where
                                      the node has rows, this is one row and is repeated for each.
                                    x-kubernetes-preserve-unknown-fields: true
                                  nullAs:
                                    description: What JSON null means in this input, such as "NaN", 0
                                      or "". Without it, null is refused.
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                              minItems: 1
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            outputs:
                              description: 'Default: the ordered output nodes, under their own names.
                                For Classify and Regress, the one among them that holds the scores or
                                the value.'
                              type: array
                              items:
                                description: A name that callers use for one of the model's nodes.
                                type: object
                                properties:
                                  name:
                                    description: The name in requests and replies.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                  node:
                                    description: 'The tensor in the model''s graph, inner ones included.
                                      Default: name.'
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                required:
                                - name
                              minItems: 1
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            classLabels:
                              description: 'One label for each column of ''scores''. Default: the model''s
                                own labels.'
                              type: array
                              items:
                                type: string
                              minItems: 1
                            classLabelsFile:
                              description: A UTF-8 text file in the model's folder, with one class label
                                a line.
                              type: string
                              maxLength: 512
                              minLength: 1
                              x-kubernetes-validations:
                              - message: must be a path inside the model's folder, with no leading '/'
                                  and no '..'
                                rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                          required:
                          - name
                          x-kubernetes-validations:
                          - message: set classLabels or classLabelsFile, not both
                            rule: '!(has(self.classLabels) && has(self.classLabelsFile))'
                          - message: class labels have no effect unless method is Classify
                            rule: '!(has(self.classLabels) || has(self.classLabelsFile)) || (has(self.method)
                              && self.method == ''Classify'')'
                        maxItems: 64
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      adapter:
                        description: Lets callers send texts, pictures or objects of their own to /v1/serving
                          and :classify. The tensor routes stay open.
                        type: object
                        properties:
                          input:
                            description: 'What callers send. Default: tensors, by position.'
                            type: object
                            properties:
                              text:
                                description: Takes a text, or a pair of texts.
                                type: object
                                properties:
                                  maxTokens:
                                    description: 'The longest text, special tokens included. Default:
                                      what the model''s folder states, as far as the model''s shape and
                                      positions allow.'
                                    type: integer
                                    maximum: 1048576
                                    minimum: 1
                                  truncate:
                                    description: 'Cut a longer text short. Default: false, which refuses
                                      it.'
                                    type: boolean
                                  tokenizerFile:
                                    description: 'A Hugging Face tokenizer in the model''s folder. Default:
                                      tokenizer.json.'
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                    x-kubernetes-validations:
                                    - message: must be a path inside the model's folder, with no leading
                                        '/' and no '..'
                                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                                  prompt:
                                    description: 'The name of one of the model''s own prompts, such as
                                      query, to put before each text. Default: the one that its folder
                                      names as the default, if any.'
                                    type: string
                                    maxLength: 256
                                    minLength: 1
                                  promptText:
                                    description: What to put before each text, in place of a prompt of
                                      the model's. An empty one turns the model's default prompt off.
                                    type: string
                                    maxLength: 4096
                                x-kubernetes-validations:
                                - message: set prompt or promptText, not both
                                  rule: '!(has(self.prompt) && has(self.promptText))'
                              image:
                                description: Takes a JPEG, PNG or WebP picture. What is not set here comes
                                  from the model's shape or from its image processor's file.
                                type: object
                                properties:
                                  size:
                                    description: What the model is given.
                                    type: object
                                    properties:
                                      height:
                                        description: In pixels.
                                        type: integer
                                        maximum: 8192
                                        minimum: 1
                                      width:
                                        description: In pixels.
                                        type: integer
                                        maximum: 8192
                                        minimum: 1
                                    required:
                                    - height
                                    - width
                                  resize:
                                    description: Stretch ignores the proportions. CenterCrop fills the
                                      size and cuts off the rest. Letterbox fits the whole picture in,
                                      and pads around it.
                                    type: string
                                    enum:
                                    - Stretch
                                    - CenterCrop
                                    - Letterbox
                                  shortestEdge:
                                    description: 'For CenterCrop, the shorter side before the crop, such
                                      as 256 for a size of 224. Default: just enough to fill the size.'
                                    type: integer
                                    maximum: 8192
                                    minimum: 1
                                  padValue:
                                    description: 'For Letterbox, the grey of the padding. Default: 0.'
                                    type: integer
                                    maximum: 255
                                    minimum: 0
                                  interpolation:
                                    description: 'Nearest, Bilinear, Bicubic or Lanczos. Default: Bilinear.'
                                    type: string
                                    enum:
                                    - Nearest
                                    - Bilinear
                                    - Bicubic
                                    - Lanczos
                                  scale:
                                    description: 'A value is (pixel * scale - mean) / std, for pixels
                                      from 0 to 255. Default: 1/255.'
                                    type: number
                                    minimum: 0
                                    exclusiveMinimum: true
                                  mean:
                                    description: For each channel, in the model's order.
                                    type: array
                                    items:
                                      type: number
                                    maxItems: 3
                                    minItems: 1
                                  std:
                                    description: For each channel, in the model's order.
                                    type: array
                                    items:
                                      type: number
                                      minimum: 0
                                      exclusiveMinimum: true
                                    maxItems: 3
                                    minItems: 1
                                  layout:
                                    description: NCHW has the channels before the height and width, and
                                      NHWC after.
                                    type: string
                                    enum:
                                    - NCHW
                                    - NHWC
                                  channelOrder:
                                    description: RGB, or BGR for a model that was trained on OpenCV's
                                      pictures.
                                    type: string
                                    enum:
                                    - RGB
                                    - BGR
                                x-kubernetes-validations:
                                - message: shortestEdge has no effect unless resize is CenterCrop
                                  rule: '!has(self.shortestEdge) || (has(self.resize) && self.resize ==
                                    ''CenterCrop'')'
                                - message: padValue has no effect unless resize is Letterbox
                                  rule: '!has(self.padValue) || (has(self.resize) && self.resize == ''Letterbox'')'
                              python:
                                description: A function in the model's folder.
                                type: object
                                properties:
                                  entrypoint:
                                    description: MODULE:NAME, such as adapter:Sentiment for a class in
                                      adapter.py.
                                    type: string
                                    maxLength: 512
                                    pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                                required:
                                - entrypoint
                            x-kubernetes-validations:
                            - message: set exactly one of text, image and python
                              rule: '(has(self.text) ? 1 : 0) + (has(self.image) ? 1 : 0) + (has(self.python)
                                ? 1 : 0) == 1'
                          output:
                            description: 'What callers get. Default: tensors, by position.'
                            type: object
                            properties:
                              classification:
                                description: Gives labels with their scores, best first.
                                type: object
                                properties:
                                  activation:
                                    description: 'Softmax or Sigmoid turns logits into scores, and None
                                      leaves the output as it is. Default: what the model''s folder states
                                      or implies.'
                                    type: string
                                    enum:
                                    - Softmax
                                    - Sigmoid
                                    - None
                                  topK:
                                    description: 'How many classes to give. Default: all.'
                                    type: integer
                                    minimum: 1
                                  labels:
                                    description: 'One for each score. Default: the model''s own, or those
                                      of config.json.'
                                    type: array
                                    items:
                                      type: string
                                    minItems: 1
                                  labelsFile:
                                    description: A UTF-8 text file in the model's folder, with one label
                                      a line.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                    x-kubernetes-validations:
                                    - message: must be a path inside the model's folder, with no leading
                                        '/' and no '..'
                                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                                  node:
                                    description: Which of the ordered output nodes to read, where there
                                      are several.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                x-kubernetes-validations:
                                - message: set labels or labelsFile, not both
                                  rule: '!(has(self.labels) && has(self.labelsFile))'
                              tokenClassification:
                                description: Gives the entities in a text, with their places.
                                type: object
                                properties:
                                  aggregation:
                                    description: 'Simple joins neighbouring tokens of one entity. First
                                      does too, after giving each word the label of its first token. None
                                      gives single tokens. Default: Simple.'
                                    type: string
                                    enum:
                                    - Simple
                                    - First
                                    - None
                                  labels:
                                    description: 'One for each score of a token, such as O, B-PER and
                                      I-PER. Default: those of config.json.'
                                    type: array
                                    items:
                                      type: string
                                    minItems: 1
                                  labelsFile:
                                    description: A UTF-8 text file in the model's folder, with one label
                                      a line.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                    x-kubernetes-validations:
                                    - message: must be a path inside the model's folder, with no leading
                                        '/' and no '..'
                                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                                  node:
                                    description: Which of the ordered output nodes to read, where there
                                      are several.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                                x-kubernetes-validations:
                                - message: set labels or labelsFile, not both
                                  rule: '!(has(self.labels) && has(self.labelsFile))'
                              embedding:
                                description: Gives one vector.
                                type: object
                                properties:
                                  pooling:
                                    description: 'How the tokens'' vectors become one: Mean, Cls (the
                                      first), Max or LastToken. None is for an output that is one vector
                                      already. Default: what modules.json says.'
                                    type: string
                                    enum:
                                    - Mean
                                    - Cls
                                    - Max
                                    - LastToken
                                    - None
                                  normalize:
                                    description: 'Scale the vector to length 1. Default: what modules.json
                                      says, or else false.'
                                    type: boolean
                                  node:
                                    description: Which of the ordered output nodes to read, where there
                                      are several.
                                    type: string
                                    maxLength: 512
                                    minLength: 1
                              python:
                                description: A function in the model's folder.
                                type: object
                                properties:
                                  entrypoint:
                                    description: MODULE:NAME, such as adapter:Sentiment for a class in
                                      adapter.py.
                                    type: string
                                    maxLength: 512
                                    pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                                required:
                                - entrypoint
                            x-kubernetes-validations:
                            - message: set exactly one of classification, tokenClassification, embedding
                                and python
                              rule: '(has(self.classification) ? 1 : 0) + (has(self.tokenClassification)
                                ? 1 : 0) + (has(self.embedding) ? 1 : 0) + (has(self.python) ? 1 : 0)
                                == 1'
                          python:
                            description: One class in the model's folder, for both directions.
                            type: object
                            properties:
                              entrypoint:
                                description: MODULE:NAME, such as adapter:Sentiment for a class in adapter.py.
                                type: string
                                maxLength: 512
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*:[A-Za-z_][A-Za-z0-9_]*$
                            required:
                            - entrypoint
                        x-kubernetes-validations:
                        - message: set either python, or input and/or output
                          rule: has(self.python) != (has(self.input) || has(self.output))
                      checks:
                        description: Requests whose answers a version must get right before it takes traffic.
                        type: array
                        items:
                          description: One request, and what it must give.
                          type: object
                          properties:
                            name:
                              description: What a failure is reported under.
                              type: string
                              maxLength: 512
                              minLength: 1
                            method:
                              description: 'Predict, Classify or Regress, as on TensorFlow Serving''s
                                routes, or Serving for /v1/serving. Default: Classify for a request with
                                ''examples'', Predict for one with ''instances'' or ''inputs'', and otherwise
                                Serving.'
                              type: string
                              enum:
                              - Predict
                              - Classify
                              - Regress
                              - Serving
                            signature:
                              description: 'Default: serving_default.'
                              type: string
                              maxLength: 512
                              minLength: 1
                            request:
                              description: The request's body. Give it as a string of JSON to keep 1.0,
                                null and large integers as they are.
                              x-kubernetes-preserve-unknown-fields: true
                            expect:
                              description: What the answer must hold.
                              type: object
                              properties:
                                topLabels:
                                  description: The best label of each example or item, in order.
                                  type: array
                                  items:
                                    type: string
                                  minItems: 1
                                response:
                                  description: The reply's body. Keys that it leaves out are not compared.
                                    Give it as a string of JSON to keep 1.0, null and large integers as
                                    they are.
                                  x-kubernetes-preserve-unknown-fields: true
                                tolerance:
                                  description: 'For the floats in response: absolute + relative * |expected|.'
                                  type: object
                                  properties:
                                    absolute:
                                      description: 'Default: 0.00001.'
                                      type: number
                                      minimum: 0
                                    relative:
                                      description: 'Default: 0.0001.'
                                      type: number
                                      minimum: 0
                          required:
                          - name
                          - request
                          - expect
                        maxItems: 256
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      checksFile:
                        description: A YAML or JSON list of further checks, in the model's folder.
                        type: string
                        maxLength: 512
                        minLength: 1
                        x-kubernetes-validations:
                        - message: must be a path inside the model's folder, with no leading '/' and no
                            '..'
                          rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                      replay:
                        description: Recorded requests that a version must answer alike to take traffic.
                        type: object
                        properties:
                          uri:
                            description: Where they are, as in spec.capture.uri.
                            type: string
                            maxLength: 1024
                            minLength: 1
                            x-kubernetes-validations:
                            - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH,
                                pvc://CLAIM/PATH or file:///PATH; a plain path works only with `modelet
                                serve`
                              rule: self.matches('^((s3|gs|az|pvc)://[^/]|file:///)')
                          requests:
                            description: 'How many of the newest to run. Default: 1000.'
                            type: integer
                            maximum: 100000
                            minimum: 1
                          minAgreement:
                            description: 'The share of them that must agree. Default: 1.'
                            type: number
                            maximum: 1
                            minimum: 0
                          tolerance:
                            description: For floats. A classifier needs only the same top label.
                            type: object
                            properties:
                              absolute:
                                description: 'Default: 0.00001.'
                                type: number
                                minimum: 0
                              relative:
                                description: 'Default: 0.0001.'
                                type: number
                                minimum: 0
                        required:
                        - uri
                      inference:
                        description: How requests are queued, merged and run.
                        type: object
                        properties:
                          mode:
                            description: 'Batched (default): a free worker takes the oldest request, and
                              merges into it the others that wait. Sequential: each request runs alone,
                              on the next free worker. InPlace: each runs alone, on the worker that loadBalance
                              picks.'
                            type: string
                            enum:
                            - Batched
                            - Sequential
                            - InPlace
                          loadBalance:
                            description: For InPlace. FIFO (default) takes the first worker that is free.
                              RoundRobin takes the workers in turn, and waits for that one even if another
                              is free.
                            type: string
                            enum:
                            - FIFO
                            - RoundRobin
                          workers:
                            description: 'How many runs may go on at once. Workers share one copy of the
                              weights for each device. Default: one for each GPU, or what fits the CPU
                              quota.'
                            type: integer
                            maximum: 256
                            minimum: 1
                          threadsPerWorker:
                            description: 'Threads that work on one run. More shorten a run, while more
                              workers serve more callers. Default: the CPU quota, shared out among the
                              workers.'
                            type: integer
                            maximum: 256
                            minimum: 1
                          merging:
                            description: 'Whether requests may be merged, and large ones split. Auto (default):
                              where the model''s rows are proven independent. Always: on your word that
                              they are; if they are not, answers change with other callers'' rows. Never:
                              each request runs whole and alone.'
                            type: string
                            enum:
                            - Auto
                            - Always
                            - Never
                          maxBatchSize:
                            description: 'The most rows in a run: requests are merged up to it, and split
                              down to it. Larger batches raise throughput, and take more memory and time.
                              Default: 64, though a slow model''s batches end sooner, and a tiny model
                              splits a request into up to 1,024 rows a run.'
                            type: integer
                            minimum: 1
                          maxQueueSize:
                            description: 'The most requests that may wait; more are refused at once. A
                              longer queue absorbs bursts, at the cost of memory and latency. Default:
                              1024.'
                            type: integer
                            minimum: 1
                          timeoutSeconds:
                            description: 'How long a request may wait and run before it is failed. Default:
                              30.'
                            type: number
                            minimum: 0
                            exclusiveMinimum: true
                            maximum: 3600
                          allowTF32:
                            description: 'Let a GPU compute float32 with a 10-bit mantissa, which is faster
                              and changes answers in about the third digit. Needs spec.gpu. Default: false.'
                            type: boolean
                        x-kubernetes-validations:
                        - message: loadBalance has no effect unless mode is InPlace
                          rule: '!has(self.loadBalance) || (has(self.mode) && self.mode == ''InPlace'')'
                        - message: 'merging: Always needs mode Batched, as no other mode merges requests'
                          rule: '!(has(self.merging) && self.merging == ''Always'') || !has(self.mode)
                            || self.mode == ''Batched'''
                    required:
                    - uri
                    x-kubernetes-validations:
                    - message: digest pins the versions, so versions.pollSeconds could never find a new
                        one
                      rule: '!(has(self.digest) && has(self.versions) && has(self.versions.pollSeconds))'
                    - message: versions, pollSeconds included, has no effect on an http(s)://, configmap://
                        or hf:// URI, which cannot hold numbered folders. Use a bucket, pvc:// or file://
                      rule: '!(has(self.versions) && self.uri.matches(''^(https?|configmap|hf)://''))
                        || self.uri.matches(''(?i)^https?://[^?#]*[.](zip|tar|tgz|tar[.](gz|bz2|xz))([?#]|$)|^.*[.](zip|tar|tgz|tar[.](gz|bz2|xz))$'')'
                    - message: versions.pollSeconds has no effect on an archive or an oci:// URI, which
                        is fetched once. Use a folder in a bucket, pvc:// or file://
                      rule: '!(has(self.versions) && has(self.versions.pollSeconds) && self.uri.matches(''(?i)^https?://[^?#]*[.](zip|tar|tgz|tar[.](gz|bz2|xz))([?#]|$)|^.*[.](zip|tar|tgz|tar[.](gz|bz2|xz))$|^oci://''))'
                    - message: format Python needs entrypoint, and no other format takes it
                      rule: '!has(self.format) || (self.format == ''Python'') == has(self.entrypoint)'
                    - message: entrypoint's class reads its own files and items, so remove file, allowPickle,
                        missingValue, orderedInputNodes, orderedOutputNodes, signatures and adapter
                      rule: '!has(self.entrypoint) || !(has(self.file) || has(self.allowPickle) || has(self.missingValue)
                        || has(self.orderedInputNodes) || has(self.orderedOutputNodes) || has(self.signatures)
                        || has(self.adapter))'
                    - message: normalizer is only for a Deeplearning4j zip
                      rule: '!has(self.normalizer) || (!has(self.entrypoint) && (!has(self.format) ||
                        self.format == ''Deeplearning4j''))'
                  shadow:
                    description: 'It gets copies of its share, and callers get the stable model''s answers.
                      Status shows how often the two agree. Default: false.'
                    type: boolean
                  maxErrorPercent:
                    description: By how many percentage points its share of failed requests may exceed
                      the stable model's. Past that it is stopped, until spec.canary changes.
                    type: number
                    maximum: 99
                    minimum: 0
                required:
                - percent
                - model
                x-kubernetes-validations:
                - message: a canary answers under the name of spec.model, so remove its own model.name
                  rule: '!has(self.model.name)'
              capture:
                description: 'Records inference requests with their answers. Default: none.'
                type: object
                properties:
                  uri:
                    description: 'A folder for this service alone: s3://BUCKET/PATH, gs://BUCKET/PATH,
                      az://CONTAINER/PATH, pvc://CLAIM/PATH or file:///PATH in the pod. Off the cluster,
                      also a path relative to this file.'
                    type: string
                    maxLength: 1024
                    minLength: 1
                    x-kubernetes-validations:
                    - message: must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, pvc://CLAIM/PATH
                        or file:///PATH; a plain path works only with `modelet serve`
                      rule: self.matches('^((s3|gs|az|pvc)://[^/]|file:///)')
                  percent:
                    description: 'The share of requests, chosen at random. Default: 100.'
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 100
                required:
                - uri
              labels:
                description: Labels for all that the operator makes for the service, and for its running
                  pods. Changing them restarts no pod.
                type: object
                additionalProperties:
                  type: string
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$
                maxProperties: 64
                x-kubernetes-validations:
                - message: each key must be up to 63 letters, digits and inner '-', '_' or '.', after
                    an optional DNS name and '/'
                  rule: self.all(k, size(k) <= 253 && k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                - message: keys that start with serving.modelet.dev/ are reserved, and so are app.kubernetes.io/managed-by,
                    endpointslice.kubernetes.io/managed-by, kubernetes.io/service-name, pod-template-hash
                  rule: self.all(k, !k.startsWith('serving.modelet.dev/') && !(k in ['app.kubernetes.io/managed-by',
                    'endpointslice.kubernetes.io/managed-by', 'kubernetes.io/service-name', 'pod-template-hash']))
              service:
                description: The Service in front of the replicas.
                type: object
                properties:
                  name:
                    description: 'The Service''s name. Changing it removes the old Service. Default: metadata.name.'
                    type: string
                    maxLength: 63
                    x-kubernetes-validations:
                    - message: must start with a letter and hold only lower-case letters, digits and inner
                        '-'
                      rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
                  type:
                    description: ClusterIP (default), NodePort or LoadBalancer. spec.auth checks callers.
                    type: string
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                  labels:
                    description: Labels for the Service. They win over spec.labels.
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$
                    maxProperties: 64
                    x-kubernetes-validations:
                    - message: each key must be up to 63 letters, digits and inner '-', '_' or '.', after
                        an optional DNS name and '/'
                      rule: self.all(k, size(k) <= 253 && k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))
                    - message: keys that start with serving.modelet.dev/ are reserved, and so are app.kubernetes.io/managed-by,
                        endpointslice.kubernetes.io/managed-by, kubernetes.io/service-name, pod-template-hash
                      rule: self.all(k, !k.startsWith('serving.modelet.dev/') && !(k in ['app.kubernetes.io/managed-by',
                        'endpointslice.kubernetes.io/managed-by', 'kubernetes.io/service-name', 'pod-template-hash']))
                  annotations:
                    description: Annotations for the Service, as a load balancer reads.
                    type: object
                    additionalProperties:
                      type: string
                    maxProperties: 256
                    x-kubernetes-validations:
                    - message: keys that start with serving.modelet.dev/ are set by Modelet
                      rule: self.all(k, !k.startsWith('serving.modelet.dev/'))
                  httpPort:
                    description: 'The Service''s HTTP port. Default: 80, and for a ClusterIP with spec.tls
                      also 443.'
                    type: integer
                    maximum: 65535
                    minimum: 1
                  grpcPort:
                    description: 'The Service''s gRPC port. Default: 8081.'
                    type: integer
                    maximum: 65535
                    minimum: 1
                x-kubernetes-validations:
                - message: httpPort and grpcPort must differ. They default to 80 and 8081
                  rule: '(has(self.httpPort) ? self.httpPort : 80) != (has(self.grpcPort) ? self.grpcPort
                    : 8081)'
              expose:
                description: Makes the service reachable from outside the cluster.
                type: object
                properties:
                  host:
                    description: The host name that callers use. Set spec.auth to check them.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - message: must be a DNS name in lower case, with no scheme, port, path or '*', and
                        no IP address
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        && !self.matches('^[0-9.]+$')
                  path:
                    description: 'A prefix, such as /iris, under which the service shares host with others.
                      The pods remove it, so changing it, or host with it, is a rollout. Default: the
                      whole host.'
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - message: 'must be like /iris or /models/iris: letters, digits, ''-'' and ''_'' after
                        each ''/'', and no ''/'' at the end. Leave it out to take the whole host'
                      rule: self.matches('^(/[-_a-zA-Z0-9]+)+$')
                  grpc:
                    description: 'Whether gRPC gets through too. Default: true with grpcHost, or with
                      gateway and no path.'
                    type: boolean
                  grpcHost:
                    description: 'Another host name, for gRPC alone. With gateway, it makes a GRPCRoute.
                      Default: gRPC shares host, and is told apart by its paths.'
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - message: must be a DNS name in lower case, with no scheme, port, path or '*', and
                        no IP address
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        && !self.matches('^[0-9.]+$')
                  port:
                    description: 'The port for the URLs in status, where a load balancer has its own.
                      Default: the listener''s, or 443 or 80 for an Ingress.'
                    type: integer
                    maximum: 65535
                    minimum: 1
                  annotations:
                    description: Annotations for each Ingress or route.
                    type: object
                    additionalProperties:
                      type: string
                    maxProperties: 256
                    x-kubernetes-validations:
                    - message: keys that start with serving.modelet.dev/ are set by Modelet
                      rule: self.all(k, !k.startsWith('serving.modelet.dev/'))
                  ingress:
                    description: Use an Ingress; {} takes the default class, with no TLS. Or use gateway.
                    type: object
                    properties:
                      className:
                        description: 'Its IngressClass. Default: the one that it already has, or else
                          the cluster''s default class.'
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      tlsSecretName:
                        description: A TLS Secret in this namespace, for host and grpcHost.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      tls:
                        description: 'Whether callers use TLS. Set it where the controller has a certificate
                          of its own. Default: true with tlsSecretName or spec.tls.'
                        type: boolean
                      grpcAnnotations:
                        description: Added to the Ingress that carries gRPC and to its Service, to make
                          the controller speak HTTP/2 to the pods. Traefik and ingress-nginx need none.
                        type: object
                        additionalProperties:
                          type: string
                        maxProperties: 256
                        x-kubernetes-validations:
                        - message: keys that start with serving.modelet.dev/ are set by Modelet
                          rule: self.all(k, !k.startsWith('serving.modelet.dev/'))
                    x-kubernetes-validations:
                    - message: 'tlsSecretName has no effect with tls: false'
                      rule: '!has(self.tlsSecretName) || !has(self.tls) || self.tls'
                  gateway:
                    description: Use routes of the Gateway API. TLS is then the listener's.
                    type: object
                    properties:
                      name:
                        description: The Gateway's name.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      namespace:
                        description: 'Its namespace. Default: the service''s.'
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      sectionName:
                        description: 'The listener to attach to, for host and grpcHost alike. Default:
                          for each, one that takes it, with HTTPS if there is one.'
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    required:
                    - name
                required:
                - host
                x-kubernetes-validations:
                - message: 'set exactly one of ingress and gateway. `ingress: {}` uses the default class'
                  rule: has(self.ingress) != has(self.gateway)
                - message: 'grpcHost must differ from host. To have gRPC on host, set grpc: true instead'
                  rule: '!has(self.grpcHost) || self.grpcHost != self.host'
                - message: 'grpcHost has no effect with grpc: false'
                  rule: '!has(self.grpcHost) || !has(self.grpc) || self.grpc'
                - message: gRPC clients cannot add a path, so with path, gRPC needs a host of its own.
                    Set grpcHost
                  rule: '!has(self.path) || has(self.grpcHost) || !has(self.grpc) || !self.grpc'
                - message: 'ingress.grpcAnnotations has no effect without grpc: true or grpcHost'
                  rule: '!has(self.ingress) || !has(self.ingress.grpcAnnotations) || has(self.grpcHost)
                    || (has(self.grpc) && self.grpc)'
                - message: set ingress.className or the annotation kubernetes.io/ingress.class, and not
                    both
                  rule: '!has(self.ingress) || !has(self.ingress.className) || !has(self.annotations)
                    || !(''kubernetes.io/ingress.class'' in self.annotations)'
              auth:
                description: 'Who may call. Default: anyone who can connect.'
                type: object
                properties:
                  bearerTokens:
                    description: 'Callers send one of these as `Authorization: Bearer TOKEN`.'
                    type: object
                    properties:
                      secretName:
                        description: A Secret in this namespace. Each line of each of its values is a
                          token. Pods follow its changes with no restart.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    required:
                    - secretName
                required:
                - bearerTokens
              tls:
                description: 'The pods speak only TLS on the HTTP and gRPC ports. Default: no TLS.'
                type: object
                properties:
                  secretName:
                    description: A Secret in this namespace, with tls.crt and tls.key. Pods follow its
                      changes with no restart.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                required:
                - secretName
              limits:
                description: The most that callers and archives may ask.
                type: object
                properties:
                  maxBodyMiB:
                    description: An HTTP body, before and after decompression, and a gRPC message.
                    type: integer
                    maximum: 2047
                    minimum: 1
                  maxHeaderKiB:
                    description: 'A request''s URL and headers, or its gRPC metadata. Default: 64.'
                    type: integer
                    maximum: 1024
                    minimum: 4
                  maxJsonDepth:
                    description: 'Lists and objects within each other. Default: 128.'
                    type: integer
                    maximum: 512
                    minimum: 40
                  maxImagePixels:
                    description: 'A picture for the image adapter. Default: 67108864.'
                    type: integer
                    maximum: 178000000
                    minimum: 1
                  maxQueueMiB:
                    description: 'The memory that all requests may take together, from their bodies to
                      their unread replies. Default: half of what the loaded models leave of resources.limits.memory,
                      or 1024 if there is no such limit.'
                    type: integer
                    maximum: 1048576
                    minimum: 1
                  maxConnections:
                    description: 'Open at once, on each port. Default: 10000.'
                    type: integer
                    maximum: 1000000
                    minimum: 1
                  maxTransferSeconds:
                    description: 'How long a caller may take to send a request, or to read a reply. Default:
                      120.'
                    type: integer
                    maximum: 86400
                    minimum: 1
                  maxArchiveMiB:
                    description: 'What a model''s archive or image unpacks to. Default: 65536.'
                    type: integer
                    maximum: 16777216
                    minimum: 1
                  maxArchiveEntries:
                    description: 'Its files, folders and links. Default: 100000.'
                    type: integer
                    maximum: 10000000
                    minimum: 1
              runtime:
                description: The server that runs the model.
                type: object
                properties:
                  image:
                    description: 'An image built on Modelet''s runtime image. Default: the operator''s
                      CPU image, its CUDA image with spec.gpu, its TensorFlow image for a SavedModel,
                      or its tabular image for a table model.'
                    type: string
                    maxLength: 1024
                    minLength: 1
                  packages:
                    description: Wheels for the worker processes, beside or in place of the image's, such
                      as scikit-learn==1.7.2. Each pod installs them from the index that UV_DEFAULT_INDEX
                      in pod.env names, or else from the public one. The revision pins what its first
                      pod got.
                    type: array
                    items:
                      type: string
                      maxLength: 256
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9._]*(\[[A-Za-z0-9][-A-Za-z0-9._]*(, *[A-Za-z0-9][-A-Za-z0-9._]*)*\])?
                        *((===?|~=|!=|<=?|>=?) *[A-Za-z0-9][-A-Za-z0-9.*+!_]*( *, *(===?|~=|!=|<=?|>=?)
                        *[A-Za-z0-9][-A-Za-z0-9.*+!_]*)*)?$
                    maxItems: 256
              resources:
                description: 'The CPU, memory and disk of each replica. Default: small requests, and no
                  limits.'
                type: object
                properties:
                  requests:
                    description: 'The cpu, memory and ephemeral-storage reserved for each replica. Default:
                      the limit, or what a LimitRange gives, or else 50m of cpu and 256Mi of memory.'
                    type: object
                    additionalProperties:
                      minimum: 0
                      pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    maxProperties: 16
                    x-kubernetes-validations:
                    - message: only cpu, memory and ephemeral-storage belong here. Ask for GPUs in spec.gpu,
                        which also picks the CUDA image
                      rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage'])
                  limits:
                    description: The most cpu, memory and ephemeral-storage that a replica may use. The
                      cpu limit sets how many threads run the model.
                    type: object
                    additionalProperties:
                      minimum: 0
                      pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    maxProperties: 16
                    x-kubernetes-validations:
                    - message: only cpu, memory and ephemeral-storage belong here. Ask for GPUs in spec.gpu,
                        which also picks the CUDA image
                      rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage'])
              pod:
                description: Additions to each replica's pod. The fields mean what they do in a Pod.
                type: object
                properties:
                  labels:
                    description: Labels for the pods.
                    type: object
                    additionalProperties:
                      type: string
                    maxProperties: 256
                    x-kubernetes-validations:
                    - message: keys that start with serving.modelet.dev/ are set by Modelet
                      rule: self.all(k, !k.startsWith('serving.modelet.dev/'))
                  annotations:
                    description: Annotations for the pods.
                    type: object
                    additionalProperties:
                      type: string
                    maxProperties: 256
                    x-kubernetes-validations:
                    - message: keys that start with serving.modelet.dev/ are set by Modelet
                      rule: self.all(k, !k.startsWith('serving.modelet.dev/'))
                  env:
                    description: Environment variables, for the container that fetches the model and for
                      the one that serves it.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  envFrom:
                    description: Secrets and ConfigMaps whose keys become variables of those containers.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  initContainers:
                    description: Containers that run to their end, before the sidecars start. With those,
                      at most 3.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  sidecars:
                    description: Containers that start before the model is fetched, and stop after the
                      server.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  volumes:
                    description: More volumes. Names that start with modelet- are ours.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  volumeMounts:
                    description: Where both containers mount those volumes. One at /tmp replaces the emptyDir
                      there.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    description: Labels that a node must have.
                    type: object
                    additionalProperties:
                      type: string
                  tolerations:
                    description: Tolerations, beside those that spec.gpu adds.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  affinity:
                    description: Node and pod affinity. A node must satisfy both this and spec.gpu.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpreadConstraints:
                    description: How replicas are spread. Select them by the label serving.modelet.dev/name.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  serviceAccountName:
                    description: The pods' service account. Its API token is not mounted.
                    type: string
                    maxLength: 253
                    minLength: 1
                  securityContext:
                    description: The pod's security context, laid over runAsNonRoot and the RuntimeDefault
                      seccomp profile.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  imagePullSecrets:
                    description: Pull secrets, beside the operator's.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  priorityClassName:
                    description: The pods' priority class.
                    type: string
                    maxLength: 253
                    minLength: 1
                  runtimeClassName:
                    description: 'The pods'' runtime class. Default: none, or with spec.gpu the operator''s
                      GPU runtime class.'
                    type: string
                    maxLength: 253
                    minLength: 1
                  schedulerName:
                    description: The pods' scheduler.
                    type: string
                    maxLength: 253
                    minLength: 1
                  resourceClaims:
                    description: Claims to devices. The server gets each one that no container of yours
                      names.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    description: 'How long a pod may take to stop. Default, and the least: what it needs
                      to drain, and to answer within inference.timeoutSeconds.'
                    type: integer
                    maximum: 86400
                    minimum: 1
                x-kubernetes-validations:
                - message: initContainers and sidecars may together hold 3 containers, with the chart's
                    defaults. With more, the kubelet would cut off what a pod reports of its model
                  rule: '(has(self.initContainers) ? size(self.initContainers) : 0) + (has(self.sidecars)
                    ? size(self.sidecars) : 0) <= 3'
            x-kubernetes-validations:
            - message: set exactly one of model and models
              rule: has(self.model) != has(self.models)
            - message: a canary stands in for spec.model, so it cannot be used with models
              rule: '!(has(self.canary) && has(self.models))'
            - message: a pipeline is called like a model, so it needs a name that no model has
              rule: '!has(self.pipelines) || !has(self.models) || self.pipelines.all(p, self.models.all(m,
                m.name != p.name))'
            - message: autoscaling sets the count, and replicas is only the initial one. Change autoscaling.minReplicas
                and maxReplicas, or remove autoscaling
              rule: '!has(self.autoscaling) || !has(oldSelf.autoscaling) || self.replicas == oldSelf.replicas
                || self.replicas == 1'
            - message: a model's inference.allowTF32 has no effect without gpu
              rule: has(self.gpu) || (!(has(self.model) && [self.model].exists(m, has(m.inference) &&
                has(m.inference.allowTF32) && m.inference.allowTF32)) && !(has(self.models) && self.models.exists(m,
                has(m.inference) && has(m.inference.allowTF32) && m.inference.allowTF32)) && !(has(self.canary)
                && [self.canary.model].exists(m, has(m.inference) && has(m.inference.allowTF32) && m.inference.allowTF32)))
            - message: a SavedModel, Keras, GraphDef or table model runs only on the CPU. Remove gpu,
                or export the model to ONNX
              rule: '!has(self.gpu) || (!(has(self.model) && [self.model].exists(m, has(m.format) && m.format
                in [''SavedModel'', ''ScikitLearn'', ''XGBoost'', ''LightGBM'', ''CatBoost'', ''MLflow'',
                ''Keras'', ''GraphDef''])) && !(has(self.models) && self.models.exists(m, has(m.format)
                && m.format in [''SavedModel'', ''ScikitLearn'', ''XGBoost'', ''LightGBM'', ''CatBoost'',
                ''MLflow'', ''Keras'', ''GraphDef''])) && !(has(self.canary) && [self.canary.model].exists(m,
                has(m.format) && m.format in [''SavedModel'', ''ScikitLearn'', ''XGBoost'', ''LightGBM'',
                ''CatBoost'', ''MLflow'', ''Keras'', ''GraphDef''])))'
            - message: a model's inference.workers counts the workers on all GPUs, so it must be at least
                gpu.count
              rule: '!has(self.gpu) || !has(self.gpu.count) || (!(has(self.model) && [self.model].exists(m,
                has(m.inference) && has(m.inference.workers) && m.inference.workers < self.gpu.count))
                && !(has(self.models) && self.models.exists(m, has(m.inference) && has(m.inference.workers)
                && m.inference.workers < self.gpu.count)) && !(has(self.canary) && [self.canary.model].exists(m,
                has(m.inference) && has(m.inference.workers) && m.inference.workers < self.gpu.count)))'
            - message: no image runs both a SavedModel and a table model. Give each kind a service of
                its own, or name an image that has both libraries in runtime.image
              rule: '!has(self.models) || (has(self.runtime) && has(self.runtime.image)) || (self.models.exists(m,
                has(m.format) && m.format in [''SavedModel'', ''Keras'', ''GraphDef'']) ? 1 : 0) + (self.models.exists(m,
                has(m.format) && m.format in [''ScikitLearn'', ''XGBoost'', ''LightGBM'', ''CatBoost'',
                ''MLflow'']) ? 1 : 0) < 2'
            - message: storage.secretName has no effect without an s3://, gs://, az://, hf:// or oci://
                model, or a capture or replay in a bucket
              rule: '!has(self.storage) || !has(self.storage.secretName) || (has(self.model) && self.model.uri.matches(''^(s3|gs|az|hf|oci)://''))
                || (has(self.models) && self.models.exists(m, m.uri.matches(''^(s3|gs|az|hf|oci)://'')))
                || (has(self.canary) && self.canary.model.uri.matches(''^(s3|gs|az|hf|oci)://'')) || (has(self.model)
                && has(self.model.replay)) || (has(self.models) && self.models.exists(m, has(m.replay)))
                || (has(self.canary) && has(self.canary.model.replay)) || (has(self.capture) && self.capture.uri.matches(''^(s3|gs|az)://''))'
            - message: storage.caBundle has no effect unless a model or a package is downloaded, or a
                capture or replay is in a bucket
              rule: '!has(self.storage) || !has(self.storage.caBundle) || (has(self.model) && self.model.uri.matches(''^(s3|gs|az|hf|oci|https?)://''))
                || (has(self.models) && self.models.exists(m, m.uri.matches(''^(s3|gs|az|hf|oci|https?)://'')))
                || (has(self.canary) && self.canary.model.uri.matches(''^(s3|gs|az|hf|oci|https?)://''))
                || (has(self.model) && has(self.model.replay)) || (has(self.models) && self.models.exists(m,
                has(m.replay))) || (has(self.canary) && has(self.canary.model.replay)) || (has(self.capture)
                && self.capture.uri.matches(''^(s3|gs|az)://'')) || (has(self.runtime) && has(self.runtime.packages)
                && size(self.runtime.packages) > 0)'
          status:
            description: What the operator observed.
            type: object
            properties:
              observedGeneration:
                description: The metadata.generation that this status is about; -1 before the first.
                type: integer
              observedRefresh:
                description: The value of the serving.modelet.dev/refresh annotation that it is about.
                type: string
              conditions:
                description: Ready, Available, Stalled and Scaled; once a revision serves, UpToDate; and
                  with ready pods, PodsReachable and VersionsCurrent. The others come with their feature.
                type: array
                items:
                  description: One aspect of the service's state.
                  type: object
                  properties:
                    type:
                      description: 'Ready: this spec is rolled out. Available: a request would be answered.
                        Stalled: something keeps this spec from serving. Scaled: all replicas are ready.
                        UpToDate: the pods have the operator''s present image and defaults. PodsReachable:
                        the operator can ask the pods what they serve. VersionsCurrent: no model''s newest
                        version has failed to load. Wakeable: an activator can hold its requests at zero.
                        CanaryServing: the spec''s canary gets its share. Exposed: a controller has accepted
                        spec.expose. CpuFallback: a model runs on the CPU despite spec.gpu. ModelOverwritten:
                        the model''s bytes changed, and the spec did not. ReportCutOff: the revision lacks
                        a pin or a contract, as its pods have many containers. Replayed: what spec.model.replay
                        found.'
                      type: string
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, in one word that alerts can match on.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this is about.
                      type: integer
                    lastTransitionTime:
                      description: When status last changed.
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              url:
                description: 'The address for HTTP callers: that of spec.expose, once its scheme and port
                  are known, and otherwise internalUrl.'
                type: string
              grpcUrl:
                description: Where gRPC gets through from outside the cluster, if it is known to. https
                  means TLS.
                type: string
              internalUrl:
                description: The service's address inside the cluster.
                type: string
              replicas:
                description: Pods of all revisions, but for a canary's and stopping ones.
                type: integer
              readyReplicas:
                description: Those of them that take requests.
                type: integer
              selector:
                description: The label selector of the pods.
                type: string
              servingRevision:
                description: The revision that was last promoted. Scaling goes to it.
                type: string
              wantedRevision:
                description: The revision that this spec asks for.
                type: string
              autoscaling:
                description: The autoscaler's last decision.
                type: object
                properties:
                  replicas:
                    description: How many replicas it asks for.
                    type: integer
                  reason:
                    description: Initial, ScaledUp, ScaledDown, ScaledToZero, Woken or WakeFailed.
                    type: string
                  message:
                    description: The load or the setting that led to it.
                    type: string
                  lastScaleTime:
                    description: When the count last changed.
                    type: string
                    format: date-time
                required:
                - replicas
                - reason
                - message
                - lastScaleTime
              canary:
                description: The canary's revisions and pods.
                type: object
                properties:
                  servingRevision:
                    description: The one that passed the gate, as its replies' modelet-revision says.
                    type: string
                  wantedRevision:
                    description: The one that spec.canary asks for.
                    type: string
                  readyReplicas:
                    description: How many of its pods are ready.
                    type: integer
                  shadow:
                    description: How often a shadow canary agrees. Up to five minutes old.
                    type: object
                    properties:
                      compared:
                        description: How many requests the stable model answered, and the canary was judged
                          on.
                        type: integer
                        format: int64
                      agreementPercent:
                        description: On how many of those it agreed, rounded down.
                        type: number
                    required:
                    - compared
                    - agreementPercent
                  pulled:
                    description: The revision that maxErrorPercent stopped, until spec.canary changes.
                    type: object
                    properties:
                      revision:
                        description: Which one.
                        type: string
                      message:
                        description: How often each model failed.
                        type: string
                      time:
                        description: When it was stopped.
                        type: string
                        format: date-time
                    required:
                    - revision
                    - message
                    - time
              models:
                description: What ready pods serve, in up to 64 entries. Those with a failed version come
                  first, then those on which pods differ.
                type: array
                items:
                  description: A model that ready pods serve.
                  type: object
                  properties:
                    name:
                      description: The model's name in URLs.
                      type: string
                    revision:
                      description: The revision of these pods.
                      type: string
                    digest:
                      description: The digest of what the URI held when they started. Absent for numbered
                        versions that are not pinned, which each have their own.
                      type: string
                    onlyOn:
                      description: 'Set where pods differ: up to 5 of those that this entry is true of.'
                      type: array
                      items:
                        type: string
                    versions:
                      description: Up to 10 versions that are loaded or have failed, newest first. Absent
                        for pods that the operator has not read.
                      type: array
                      items:
                        description: One version of a model. A model without numbered folders is version
                          1.
                        type: object
                        properties:
                          version:
                            description: Its number.
                            type: integer
                            format: int64
                          state:
                            description: Loading, Available, Unloading or Failed.
                            type: string
                          reason:
                            description: Why it failed, in one word.
                            type: string
                          message:
                            description: Why it failed, for people.
                            type: string
                          digest:
                            description: The digest of the bytes that were loaded.
                            type: string
                          format:
                            description: Its format, as in spec.model.format.
                            type: string
                          device:
                            description: cpu or cuda. With spec.gpu, cpu means that the pods fell back.
                              A Python model is offered cuda, and chooses for itself.
                            type: string
                          cpuFallback:
                            description: Why all or part of it runs on the CPU, although spec.gpu is set.
                            type: string
                          signatures:
                            description: Its first 16 signatures.
                            type: array
                            items:
                              description: A way to call a loaded version.
                              type: object
                              properties:
                                name:
                                  description: What a request gives as signature_name.
                                  type: string
                                whyNotMerged:
                                  description: Why requests are not merged into batches. Absent where
                                    they are.
                                  type: string
                                overruled:
                                  description: Why rows may affect each other, where they are merged or
                                    split only because inference.merging is Always.
                                  type: string
                              required:
                              - name
                        required:
                        - version
                        - state
                    omittedVersions:
                      description: How many older ones are left out.
                      type: integer
                  required:
                  - name
                  - revision
              omittedModels:
                description: How many entries are left out.
                type: integer
              history:
                description: The last revisions that served, the latest first.
                type: array
                items:
                  description: A time during which one revision was the serving one.
                  type: object
                  properties:
                    revision:
                      description: What `modelet undo --to` takes.
                      type: string
                    since:
                      description: When it was promoted. Absent if that was before history was kept.
                      type: string
                      format: date-time
                    until:
                      description: When another took over.
                      type: string
                      format: date-time
                    endReason:
                      description: Replaced, Reverted, PinLost, or the reason for which it failed.
                      type: string
                    endMessage:
                      description: Why it ended, for people.
                      type: string
                    models:
                      description: Up to 4 of its models. Those with a new URI come first.
                      type: array
                      items:
                        description: A model of a revision that served.
                        type: object
                        properties:
                          name:
                            description: The model's name in URLs.
                            type: string
                          uri:
                            description: Where it came from, without a URL's login and query.
                            type: string
                          digest:
                            description: As in status.models.
                            type: string
                        required:
                        - name
                        - uri
                    omittedModels:
                      description: How many are left out.
                      type: integer
                  required:
                  - revision
                  - models
            default:
              observedGeneration: -1
        required:
        - spec
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: metadata.name names the Service, so it must start with a letter and hold only lower-case
            letters, digits and inner '-'. Rename it, or set spec.service.name
          rule: (has(self.spec.service) && has(self.spec.service.name)) || self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
