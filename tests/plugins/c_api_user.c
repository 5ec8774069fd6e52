// Usage: c_api_user PLUGIN smooth.onnx ENGINE DEVICE CYCLES
// Builds and saves an engine through the C API, loads and runs it many times, and prints how much the heap grew.
#include <camshaft/c_api.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition)

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "expected %s\n", what);
  exit(1);
}

static void succeeds(CamshaftError* error) { expect(error == NULL, camshaft_error_message(error)); }

static void fails_with(CamshaftError* error, const char* words) {
  expect(strstr(camshaft_error_message(error), words) != NULL, words);
  camshaft_error_free(error);
}

static void use_my_buffer(void* buffer, size_t output, size_t bytes, CamshaftTensor* tensor) {
  EXPECT(output == 0 && bytes == 2 * sizeof(float));
  tensor->data = buffer;
}

static void load_and_run(const char* path, const CamshaftOptions* options) {
  CamshaftEngine* engine;
  CamshaftContext* context;
  succeeds(camshaft_engine_load(path, options, &engine));
  succeeds(camshaft_context_create(engine, &context));
  camshaft_engine_free(engine);

  float x[] = {1, 1, 1, 5};
  int64_t shape[] = {1, 4};
  const CamshaftTensor input = {.dtype = CAMSHAFT_FLOAT32, .rank = 2, .shape = shape, .data = x};
  CamshaftTensor output;
  succeeds(camshaft_context_run(context, &input, 1, &output, 1));
  EXPECT(output.rank == 2 && output.shape[1] == 2 && fabsf(((float*)output.data)[1] - 3) < 1e-5);

  float mine[2] = {0};
  succeeds(camshaft_context_set_allocator(context, use_my_buffer, mine));
  succeeds(camshaft_context_run(context, &input, 1, &output, 1));
  EXPECT(output.data == mine && fabsf(mine[0] - 1) < 1e-5);

  succeeds(camshaft_context_set_allocator(context, use_my_buffer, x + 1));
  succeeds(camshaft_context_run(context, &input, 1, &output, 1));
  EXPECT(output.data == x + 1 && fabsf(x[1] - 1) < 1e-5 && fabsf(x[2] - 3) < 1e-5);

  shape[1] = 2;
  fails_with(camshaft_context_run(context, &input, 1, &output, 1), "shorter than the window");
  fails_with(camshaft_context_run(context, &input, 1, &output, 0), "room for 0 outputs");
  fails_with(camshaft_context_run(context, NULL, 1, &output, 1), "\"inputs\" is null");
  succeeds(camshaft_context_synchronize(context));
  camshaft_context_free(context);
}

static void build_and_save(char** arguments, const CamshaftOptions* options) {
  CamshaftEngine* engine;
  fails_with(camshaft_engine_build(arguments[2], options, &engine), "load a plugin");
  EXPECT(engine == NULL);
  succeeds(camshaft_load_plugin(arguments[1]));
  succeeds(camshaft_engine_build(arguments[2], options, &engine));
  size_t count;
  const CamshaftPort* inputs = camshaft_engine_inputs(engine, &count);
  EXPECT(count == 1 && strcmp(inputs->name, "x") == 0 && inputs->rank == 2 && inputs->shape[0] == -1);
  succeeds(camshaft_engine_save(engine, arguments[3]));
  camshaft_engine_free(engine);
}

/// The plugin's node comes after the cut, so this needs no plugin.
static void build_with_chosen_outputs(const char* model) {
  CamshaftOptions* options;
  CamshaftEngine* engine;
  succeeds(camshaft_options_create(&options));
  succeeds(camshaft_options_add_output(options, "x"));
  succeeds(camshaft_engine_build(model, options, &engine));
  size_t count;
  const CamshaftPort* outputs = camshaft_engine_outputs(engine, &count);
  EXPECT(count == 1 && strcmp(outputs->name, "x") == 0);
  camshaft_engine_free(engine);
  succeeds(camshaft_options_add_output(options, "absent"));
  fails_with(camshaft_engine_build(model, options, &engine), "no tensor named");
  camshaft_options_free(options);
}

static long heap_bytes(void) { return (long)(mallinfo2().uordblks + mallinfo2().hblkhd); }

static long count_mappings(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  long lines = 0;
  for (int c = fgetc(maps); c != EOF; c = fgetc(maps)) lines += c == '\n';
  fclose(maps);
  return lines;
}

int main(int count, char** arguments) {
  EXPECT(count == 6);
  CamshaftOptions* options;
  succeeds(camshaft_options_create(&options));
  succeeds(camshaft_options_set(options, "device", "sm_86"));  // The next setting replaces it.
  succeeds(camshaft_options_set(options, "device", arguments[4]));
  succeeds(camshaft_options_set_shape(options, "x", (int64_t[]){8, 100}, 2));
  fails_with(camshaft_options_set(options, "threads", "many"), "give a number");
  fails_with(camshaft_options_set(options, "speed", "fast"), "there is no option");
  build_with_chosen_outputs(arguments[2]);
  build_and_save(arguments, options);

  const int cycles = atoi(arguments[5]);
  for (int warm_up = 0; warm_up < cycles / 10; ++warm_up) load_and_run(arguments[3], options);
  const long mappings = count_mappings();
  const long bytes = heap_bytes();
  for (int cycle = 0; cycle < cycles; ++cycle) load_and_run(arguments[3], options);
  const long grown = heap_bytes() - bytes;
  printf("%ld %ld\n", grown, count_mappings() - mappings);
  camshaft_options_free(options);
  return 0;
}
