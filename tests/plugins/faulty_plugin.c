// A plugin in plain C, with the faults that an author can make. The tests vary it through these macros.
#include <camshaft/plugin.h>

#ifndef ABI
#define ABI CAMSHAFT_PLUGIN_ABI
#endif
#ifndef VERSION
#define VERSION 1
#endif

static void same_as_input(CamshaftInference* node) { node->set_output(node, 0, node->inputs[0]); }
static void no_outputs(CamshaftInference* node) { (void)node; }
static void number_as_dim(CamshaftInference* node) { node->set_workspace_bytes(node, 4096); }
static void refuse(CamshaftCall* call) { call->fail(call, "the kernel gave up"); }

const CamshaftPlugin* camshaft_plugin(void) {
  static const CamshaftOperator kOperators[] = {
      {"faulty", "GivesUp", VERSION, same_as_input, refuse, NULL},
      {"faulty", "NoOutputs", VERSION, no_outputs, refuse, NULL},
      {"faulty", "NumberAsDim", VERSION, number_as_dim, refuse, NULL},
      {"faulty", "GpuOnly", VERSION, same_as_input, NULL, refuse},
  };
  static const CamshaftPlugin kPlugin = {ABI, kOperators, sizeof(kOperators) / sizeof(kOperators[0])};
  return &kPlugin;
}
