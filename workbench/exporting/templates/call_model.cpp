  // Once: make an executor for the graph, and give it the weights.
  const PackedFunc& create = *tvm::runtime::Registry::Get("tvm.graph_executor.create");
  Module executor = create(sample::Text("graph.json"), library, int(kDevice.device_type), 0);
  std::string weights = sample::Text("weights.params");
  executor.GetFunction("load_params")(TVMByteArray{weights.data(), weights.size()});

  // For each call.
  PackedFunc run = executor.GetFunction("run");
  size_t inputs = 0;
  for (; !kTensors[inputs].is_output; ++inputs) {
    executor.GetFunction("set_input")(kTensors[inputs].name, arrays[inputs]);
  }
  run();
  for (size_t i = inputs; i < arrays.size(); ++i) {
    arrays[i] = executor.GetFunction("get_output")(int(i - inputs));
  }
