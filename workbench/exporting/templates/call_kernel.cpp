  PackedFunc kernel = library.GetFunction("kernel");
  auto run = [&] { kernel(@arrays@); };
  run();
