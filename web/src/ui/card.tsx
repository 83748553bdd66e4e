import "./card.css";
import type { ComponentChildren, VNode } from "preact";

/** A part of a page, which tests and screen readers find as a region by its title. */
export function Card(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}
