// The C API and the plugin ABI as released. A header that departs from these lines no longer compiles with them.
#include <camshaft/c_api.h>
#include <camshaft/plugin.h>

/// The function has exactly this type, and the library exports it.
#define FUNCTION(result, name, ...) \
  result name(__VA_ARGS__);         \
  result (*kept_##name)(__VA_ARGS__) = name;
#define VALUE(name, value) _Static_assert(name == value, #name " keeps its value");
#define FIELD(type, name, offset) _Static_assert(offsetof(type, name) == offset, #type "." #name " keeps its place");
/// For what is passed in arrays or by value, and so cannot grow.
#define SIZE(type, bytes) _Static_assert(sizeof(type) == bytes, #type " keeps its size");

FUNCTION(const char*, camshaft_version, void)
FUNCTION(const char*, camshaft_error_message, const CamshaftError*)
FUNCTION(void, camshaft_error_free, CamshaftError*)
FUNCTION(CamshaftError*, camshaft_load_plugin, const char*)
FUNCTION(CamshaftError*, camshaft_options_create, CamshaftOptions**)
FUNCTION(CamshaftError*, camshaft_options_set, CamshaftOptions*, const char*, const char*)
FUNCTION(CamshaftError*, camshaft_options_set_shape, CamshaftOptions*, const char*, const int64_t*, int32_t)
FUNCTION(CamshaftError*, camshaft_options_add_output, CamshaftOptions*, const char*)
FUNCTION(CamshaftError*, camshaft_options_add_state, CamshaftOptions*, const char*, const char*)
FUNCTION(void, camshaft_options_free, CamshaftOptions*)
FUNCTION(CamshaftError*, camshaft_engine_build, const char*, const CamshaftOptions*, CamshaftEngine**)
FUNCTION(CamshaftError*, camshaft_engine_build_from_bytes, const void*, size_t, const CamshaftOptions*,
         CamshaftEngine**)
FUNCTION(CamshaftError*, camshaft_engine_load, const char*, const CamshaftOptions*, CamshaftEngine**)
FUNCTION(CamshaftError*, camshaft_engine_load_from_bytes, const void*, size_t, const CamshaftOptions*, CamshaftEngine**)
FUNCTION(CamshaftError*, camshaft_engine_save, const CamshaftEngine*, const char*)
FUNCTION(void, camshaft_engine_free, CamshaftEngine*)
FUNCTION(const CamshaftPort*, camshaft_engine_inputs, const CamshaftEngine*, size_t*)
FUNCTION(const CamshaftPort*, camshaft_engine_outputs, const CamshaftEngine*, size_t*)
FUNCTION(CamshaftDevice, camshaft_engine_device, const CamshaftEngine*)
FUNCTION(const CamshaftPort*, camshaft_engine_weights, const CamshaftEngine*, size_t*)
FUNCTION(CamshaftError*, camshaft_engine_refit, const CamshaftEngine*, const char* const*, const CamshaftTensor*, size_t,
         CamshaftEngine**)
FUNCTION(CamshaftError*, camshaft_engine_refit_from_onnx, const CamshaftEngine*, const char*, CamshaftEngine**)
FUNCTION(CamshaftError*, camshaft_quantize, const char*, const char*, const CamshaftOptions*, const CamshaftTensor*,
         size_t)
FUNCTION(CamshaftError*, camshaft_context_create, const CamshaftEngine*, CamshaftContext**)
FUNCTION(void, camshaft_context_free, CamshaftContext*)
FUNCTION(CamshaftError*, camshaft_context_run, CamshaftContext*, const CamshaftTensor*, size_t, CamshaftTensor*, size_t)
FUNCTION(CamshaftError*, camshaft_context_set_allocator, CamshaftContext*, CamshaftAllocator, void*)
FUNCTION(CamshaftError*, camshaft_context_set_stream, CamshaftContext*, void*)
FUNCTION(CamshaftError*, camshaft_context_synchronize, CamshaftContext*)
FUNCTION(CamshaftError*, camshaft_sequence_create, const CamshaftEngine*, CamshaftSequence**)
FUNCTION(void, camshaft_sequence_free, CamshaftSequence*)
FUNCTION(CamshaftError*, camshaft_sequence_run, CamshaftSequence*, const CamshaftTensor*, size_t, CamshaftTensor*,
         size_t)
FUNCTION(CamshaftError*, camshaft_sequence_reset, CamshaftSequence*, const char* const*, const CamshaftTensor*, size_t)

typedef void (*CamshaftAllocator)(void*, size_t, size_t, CamshaftTensor*);
typedef int32_t CamshaftDim;
const CamshaftPlugin* camshaft_plugin(void);

VALUE(CAMSHAFT_ABSENT, 0)
VALUE(CAMSHAFT_FLOAT32, 1)
VALUE(CAMSHAFT_UINT8, 2)
VALUE(CAMSHAFT_INT8, 3)
VALUE(CAMSHAFT_UINT16, 4)
VALUE(CAMSHAFT_INT16, 5)
VALUE(CAMSHAFT_INT32, 6)
VALUE(CAMSHAFT_INT64, 7)
VALUE(CAMSHAFT_STRING, 8)
VALUE(CAMSHAFT_BOOL, 9)
VALUE(CAMSHAFT_FLOAT16, 10)
VALUE(CAMSHAFT_FLOAT64, 11)
VALUE(CAMSHAFT_UINT32, 12)
VALUE(CAMSHAFT_UINT64, 13)
VALUE(CAMSHAFT_BFLOAT16, 16)
VALUE(CAMSHAFT_CPU, 0)
VALUE(CAMSHAFT_CUDA, 1)
VALUE(CAMSHAFT_DIM_ADD, 0)
VALUE(CAMSHAFT_DIM_SUBTRACT, 1)
VALUE(CAMSHAFT_DIM_MULTIPLY, 2)
VALUE(CAMSHAFT_DIM_DIVIDE, 3)
VALUE(CAMSHAFT_DIM_MIN, 4)
VALUE(CAMSHAFT_DIM_MAX, 5)
VALUE(CAMSHAFT_DIM_EQUAL, 6)
VALUE(CAMSHAFT_DIM_LESS_EQUAL, 7)
VALUE(CAMSHAFT_PLUGIN_ABI, 1)

FIELD(CamshaftDevice, kind, 0)
FIELD(CamshaftDevice, index, 4)
SIZE(CamshaftDevice, 8)

FIELD(CamshaftString, data, 0)
FIELD(CamshaftString, size, 8)
SIZE(CamshaftString, 16)

FIELD(CamshaftTensor, dtype, 0)
FIELD(CamshaftTensor, rank, 4)
FIELD(CamshaftTensor, shape, 8)
FIELD(CamshaftTensor, data, 16)
FIELD(CamshaftTensor, device, 24)
SIZE(CamshaftTensor, 32)

FIELD(CamshaftPort, name, 0)
FIELD(CamshaftPort, dtype, 8)
FIELD(CamshaftPort, rank, 12)
FIELD(CamshaftPort, shape, 16)
SIZE(CamshaftPort, 24)

FIELD(CamshaftAttribute, name, 0)
FIELD(CamshaftAttribute, value, 8)
SIZE(CamshaftAttribute, 40)

FIELD(CamshaftType, dtype, 0)
FIELD(CamshaftType, rank, 4)
FIELD(CamshaftType, dims, 8)
SIZE(CamshaftType, 16)

FIELD(CamshaftOperator, domain, 0)
FIELD(CamshaftOperator, name, 8)
FIELD(CamshaftOperator, version, 16)
FIELD(CamshaftOperator, infer, 24)
FIELD(CamshaftOperator, run_cpu, 32)
FIELD(CamshaftOperator, run_cuda, 40)
SIZE(CamshaftOperator, 48)

FIELD(CamshaftPlugin, abi, 0)
FIELD(CamshaftPlugin, operators, 8)
FIELD(CamshaftPlugin, operator_count, 16)

FIELD(CamshaftInference, attributes, 0)
FIELD(CamshaftInference, attribute_count, 8)
FIELD(CamshaftInference, inputs, 16)
FIELD(CamshaftInference, input_count, 24)
FIELD(CamshaftInference, output_count, 32)
FIELD(CamshaftInference, number, 40)
FIELD(CamshaftInference, combine, 48)
FIELD(CamshaftInference, is_number, 56)
FIELD(CamshaftInference, set_output, 64)
FIELD(CamshaftInference, set_workspace_bytes, 72)
FIELD(CamshaftInference, require, 80)
FIELD(CamshaftInference, fail, 88)

FIELD(CamshaftCall, attributes, 0)
FIELD(CamshaftCall, attribute_count, 8)
FIELD(CamshaftCall, inputs, 16)
FIELD(CamshaftCall, input_count, 24)
FIELD(CamshaftCall, outputs, 32)
FIELD(CamshaftCall, output_count, 40)
FIELD(CamshaftCall, workspace, 48)
FIELD(CamshaftCall, workspace_bytes, 56)
FIELD(CamshaftCall, stream, 64)
FIELD(CamshaftCall, fail, 72)

int main(void) { return 0; }
