// Usage: c_api_refit MODEL.onnx DEVICE
// For a model that adds a weight to its input, prints the output before a refit, after it, and after undoing it.
#include <camshaft/c_api.h>
#include <stdio.h>

static int report(CamshaftError* error) {
  if (error == NULL) return 0;
  puts(camshaft_error_message(error));
  camshaft_error_free(error);
  return 1;
}

static int run(const CamshaftEngine* engine, const CamshaftTensor* input) {
  CamshaftContext* context = NULL;
  CamshaftTensor output;
  const int failed = report(camshaft_context_create(engine, &context)) ||
                     report(camshaft_context_run(context, input, 1, &output, 1)) ||
                     printf("%g ", *(float*)output.data) < 0;
  camshaft_context_free(context);
  return failed;
}

int main(int count, char** arguments) {
  float three = 3;
  int64_t shape[] = {1};
  const CamshaftTensor tensor = {.dtype = CAMSHAFT_FLOAT32, .rank = 1, .shape = shape, .data = &three};
  CamshaftOptions* options = NULL;
  CamshaftEngine* engines[3] = {NULL};
  size_t weights = 0;
  const int failed =
      count != 3 || report(camshaft_options_create(&options)) ||
      report(camshaft_options_set(options, "device", arguments[2])) ||
      report(camshaft_options_set(options, "refittable", "1")) ||
      report(camshaft_engine_build(arguments[1], options, &engines[0])) ||
      report(camshaft_engine_refit(engines[0], &camshaft_engine_weights(engines[0], &weights)->name, &tensor, 1,
                                   &engines[1])) ||
      report(camshaft_engine_refit_from_onnx(engines[1], arguments[1], &engines[2])) || weights != 1 ||
      run(engines[0], &tensor) || run(engines[1], &tensor) || run(engines[2], &tensor);
  for (int i = 0; i < 3; ++i) camshaft_engine_free(engines[i]);
  camshaft_options_free(options);
  return failed;
}
