#pragma once

#include <camshaft/io.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace camshaft {

/// Is told the path of each file that is read.
using FileObserver = std::function<void(const std::string&)>;

/// Adds the tensor of an option NAME=FILE, where the file is .npy or .pb. NAME= may be left out if the model has one
/// input, or the .pb file holds a name.
void read_input_option(const std::string& option, std::span<const IoSpec> inputs, NamedValues& values,
                       const FileObserver& on_read);

/// Reads a .npz file, or a folder of NAME.npy files and ONNX's input_N.pb files.
/// With the role "output", it reads output_N.pb files.
NamedValues read_input_set(const std::string& path, std::span<const IoSpec> inputs, const FileObserver& on_read,
                           std::string_view role = "input");

/// The .npz files, .npy files and folders in a folder, in the order of their names. Fails if there are none.
std::vector<std::string> list_samples(const std::string& folder);
/// Reads one of those. A .npy file suits a model with one input.
NamedValues read_sample(const std::string& path, std::span<const IoSpec> inputs, const FileObserver& on_read);

}  // namespace camshaft
