  // There is no "main". "default" makes an executor, which has the functions that do the work.
  Module executor = library.GetFunction("default")(kDevice);
  PackedFunc set_input = executor.GetFunction("set_input");
  PackedFunc run = executor.GetFunction("run");
  PackedFunc get_output = executor.GetFunction("get_output");
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!kTensors[i].is_output) set_input(kTensors[i].name, arrays[i]);
  }
  run();
  arrays.back() = get_output(0);
