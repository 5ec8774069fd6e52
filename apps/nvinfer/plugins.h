// Plugins and creators that are written to TensorRT's C++ interfaces, as the library's own.
#pragma once

#include <deque>

#include "adapting.h"
#include "tensorrt/plugin.h"

namespace nvinfer1::detail {

class PluginAdapter : public core::Plugin {
 public:
  /// An IPluginV2 or IPluginV3.
  virtual void* adapted() const = 0;
};

class CreatorAdapter : public core::PluginCreator {
 public:
  virtual IPluginCreatorInterface& adapted() const = 0;
};

/// The program keeps its plugin.
std::shared_ptr<core::Plugin> borrow(IPluginV2& plugin);
std::shared_ptr<core::Plugin> borrow(IPluginV3& plugin);
std::shared_ptr<CreatorAdapter> adapt(IPluginCreator& creator);
std::shared_ptr<CreatorAdapter> adapt(IPluginCreatorV3One& creator);

IPluginCreator& show_native(const core::PluginIdentity& identity, const std::shared_ptr<core::PluginCreator>& creator);
/// Null unless such a creator made the plugin.
std::shared_ptr<core::Plugin> native_plugin_in(IPluginV2& plugin);

/// With their data unless `names_only`. Null has none.
std::vector<core::PluginField> copy_fields(const PluginFieldCollection* fields, bool names_only);

/// Fields as a creator takes them. A plugin may keep pointers into them, so this must last as long as it and its
/// clones.
class FieldList {
 public:
  explicit FieldList(std::vector<core::PluginField> fields);
  FieldList(const FieldList&) = delete;
  FieldList& operator=(const FieldList&) = delete;
  const PluginFieldCollection* collection() const { return &collection_; }

 private:
  std::vector<core::PluginField> owned_;
  std::vector<PluginField> fields_;
  PluginFieldCollection collection_{};
};

/// The inputs' and then the outputs', in each of the forms that plugins take.
struct Descriptions {
  explicit Descriptions(const core::PluginPorts& ports);

  int32_t inputs;
  int32_t outputs;
  std::vector<DynamicPluginTensorDesc> dynamic;
  std::vector<PluginTensorDesc> plain;
  std::vector<void*> addresses;
};

class ExpressionBuilder final : public IExprBuilder {
 public:
  explicit ExpressionBuilder(core::Formulas& formulas) : formulas_(formulas) {}
  ~ExpressionBuilder() override = default;

  const IDimensionExpr* constant(DimExtent value) noexcept override { return wrap(formulas_.constant(value)); }
  const IDimensionExpr* operation(DimensionOperation op, const IDimensionExpr& first,
                                  const IDimensionExpr& second) noexcept override;
  const IDimensionExpr* declareSizeTensor(int32_t output, const IDimensionExpr& usual,
                                          const IDimensionExpr& greatest) override;

  std::vector<DimsExprs> wrap(const core::Formulas::Shapes& shapes);
  /// It also fails for what went wrong in the plugin's calls.
  core::Formulas::Shapes unwrap(const std::vector<DimsExprs>& shapes) const;

 private:
  struct Expression final : IDimensionExpr {
    Expression(core::Formulas::Formula formula, std::optional<int64_t> value) : formula(formula), value(value) {}
    ~Expression() override = default;
    bool isConstant() const noexcept override { return value.has_value(); }
    DimExtent getConstantValue() const noexcept override { return static_cast<DimExtent>(value.value_or(-1)); }

    core::Formulas::Formula formula;
    std::optional<int64_t> value;
  };

  const IDimensionExpr* wrap(core::Formulas::Formula formula) {
    return &expressions_.emplace_back(formula, formulas_.constant_of(formula));
  }

  core::Formulas& formulas_;
  std::deque<Expression> expressions_;
  std::exception_ptr failure_;
};

/// Fails unless a plugin's function gave 0, or an object.
void require_success(int32_t status, std::string_view function);
template <class T>
T* require_made(T* made, std::string_view function) {
  if (made == nullptr) throw Error("the plugin's " + std::string(function) + " gave null");
  return made;
}

}  // namespace nvinfer1::detail
