apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata:
  name: churn
spec:
  model:
    uri: model
    signatures:
      - name: serving_default
        method: Classify
        inputs:
          - {name: months}                      # null is refused here
          - {name: monthly_fee, nullAs: "NaN"}  # XGBoost's missing value
          - {name: plan}
          - {name: region, nullAs: ""}          # as in the training data
        classLabels: [stays, leaves]
    checks:
      - name: newcomer
        request: {examples: [{months: 3, monthly_fee: 80, plan: basic, region: north}]}
        expect: {topLabels: [leaves]}
      - name: regular
        request: {examples: [{months: 50, monthly_fee: 20, plan: team, region: south}]}
        expect: {topLabels: [stays]}
