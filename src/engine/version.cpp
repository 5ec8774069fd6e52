#include <camshaft/version.h>

namespace camshaft {

std::string_view version() { return CAMSHAFT_VERSION; }

}  // namespace camshaft
