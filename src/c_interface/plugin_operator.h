#pragma once

#include <camshaft/plugin.h>

#include <string>

#include "calls/custom_operators.h"

namespace camshaft {

/// A plugin's operator behind our own interface. Fails if it lacks a name or the functions that it needs.
CustomOperator adapt_plugin_operator(const CamshaftOperator& raw, const std::string& library);

}  // namespace camshaft
