import "./theme.css";
import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.getElementById("app") ?? document.body);
